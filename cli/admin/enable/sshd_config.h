/* sshd's settings: as `sshd -T` prints them, and as its files have them in Match blocks, which that does not show. */
#ifndef CLI_ADMIN_ENABLE_SSHD_CONFIG_H
#define CLI_ADMIN_ENABLE_SSHD_CONFIG_H

#include "cli/admin/enable/plan.h"

#define SSHD_CONFIG "/etc/ssh/sshd_config"
#define SSHD_DROP_INS SSHD_CONFIG ".d"

/* sshd takes the first value that it finds, so these come first. */
#define SSHD_SETTINGS SSHD_DROP_INS "/00-pam-k8s-oidc.conf"
#define SSHD_KEYS SSHD_DROP_INS "/00-pam-k8s-oidc-keys.conf"
#define SSHD_OF_GUIDES SSHD_DROP_INS "/10-token.conf"

struct sshd_line {
    const char *file;
    const char *keyword; /* in lower case */
    struct list values;
    const struct sshd_line *match; /* that it is under; or NULL */
};

/* Of struct sshd_line, in the order in which sshd reads them. */
struct list sshd_read_lines(void);

/* Whether the file is one of the three above. */
bool sshd_file_is_ours(const char *path);

/* Whether the line is an Include, outside any Match block, by which sshd would read our files. */
bool sshd_line_includes_ours(const struct sshd_line *line);

/* From a keyword in lower case to its value, outside all Match blocks. NULL if sshd finds an error. */
const struct map *sshd_settings(struct error *error);

/* The same if our two files had these texts, and the guides' file were gone. */
const struct map *sshd_settings_with(struct error *error, const char *settings, const char *keys);

bool sshd_says_yes(const struct map *settings, const char *keyword);

#endif
