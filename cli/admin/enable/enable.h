/* What the files of `enable` and `disable` share. */
#ifndef CLI_ADMIN_ENABLE_ENABLE_H
#define CLI_ADMIN_ENABLE_ENABLE_H

#include "common/util/list.h"
#include "host/accounts/sudoers.h"
#include "host/accounts/tool.h"
#include "host/config/config.h"
#include "host/sessions/store.h"

/*
 * plan.c: what `enable` or `disable` would change. Making a plan changes no setting, so `check` and --dry-run use the
 * same code. The command may be killed at any time, so the host must be safe after each change.
 */

#define FILE_HEADER "# Written by pam-k8s-oidc enable, which replaces any edit. pam-k8s-oidc disable removes it.\n"
#define RELOAD_PATH RUN_DIRECTORY "/reload-sshd" /* exists from a change of sshd's settings until its reload */

struct change {
    enum {
        CHANGE_FILE,
        CHANGE_COMMAND,
        CHANGE_RELOAD,   /* of sshd, by `command`; that is NULL if an administrator must do it */
        CHANGE_TEMPLATE, /* what `refresh` writes for the NSS module */
    } kind;
    const char *service, *purpose; /* for `check` */
    const char *path;
    const char *before, *after; /* NULL for no file */
    mode_t mode;                /* of a new file */
    const char **command;
};

struct remark {
    const char *service, *text;
};

struct plan {
    const struct config *config; /* NULL for `disable` */
    const char *service;         /* of what is added next */
    struct list changes;
    struct list refusals;   /* of struct remark. With any refusal, no change is made. */
    struct list warnings;   /* of struct remark: what will still not work */
    struct list notes;      /* for the administrator, at the end */
    bool has_unknown_stack; /* one of the refusals: the administrator must place the module's line */
};

/* A file's text, or NULL if there is none. Any other failure is a refusal. */
const char *plan_read(struct plan *plan, const char *path);

/* Adds nothing, and returns false, if the file has that text already. NULL removes the file. */
bool plan_file(struct plan *plan, const char *purpose, const char *path, const char *text, mode_t mode);

/*
 * For a plan that cannot place the module's line. The files in `paths` are safe only with that line, so the plan leaves
 * them as they are, or writes them as comments if they are new. The plan also removes no file.
 */
void plan_hold_back(struct plan *plan, const struct list *paths);

/* The words end in NULL. */
void plan_command(struct plan *plan, const char *purpose, const char *const *words);
#define PLAN_COMMAND(plan, purpose, ...) plan_command(plan, purpose, (const char *const[]){__VA_ARGS__, NULL})

void plan_add(struct plan *plan, struct change change);
void plan_refuse(struct plan *plan, const char *format, ...) PRINTF_LIKE(2, 3);
void plan_warn(struct plan *plan, const char *format, ...) PRINTF_LIKE(2, 3);
void plan_note(struct plan *plan, const char *format, ...) PRINTF_LIKE(2, 3);

/* A path at which a tool can read this text, for as long as this process runs. */
const char *plan_draft(const char *text);

/* Whether an earlier run has changed settings that the running sshd has not read. */
bool plan_owes_reload(const char *pid_file);

/* Prints the commands, and the files as a diff. */
void plan_print(const struct plan *plan);

/* Keeps other runs out until this process ends. */
bool plan_lock(struct error *error);

/* Makes the changes, and prints each. After a failure it puts the files back. */
bool plan_apply(struct error *error, const struct plan *plan);

/* sshd_config.c: sshd's settings. `sshd -T` does not show Match blocks, so the files are read too. */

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
    const struct sshd_line *match; /* the Match line of its block; or NULL */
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

/*
 * stack.c: a service's PAM stack, in Debian's layout or authselect's. `enable` marks each line that it adds.
 * So `disable` needs no copy of the old file, and keeps what others have changed since.
 */

#define PAM_D "/etc/pam.d"
#define MODULE_NAME "pam_k8s_oidc.so"

/* What a stack does today, with the files that it includes. */
struct stack_facts {
    bool exists;
    bool is_enabled;        /* it has lines of `enable` */
    bool has_module;        /* in its auth lines */
    bool refuses_passwords; /* by the module's control */
    const char *config;     /* that the module reads */
    bool records_sessions;
    bool records_too_early; /* above pam_loginuid */
};

struct stack_facts stack_examine(const char *service);

struct stack_wishes {
    bool keeps_passwords;
    const char *arguments;        /* for the module's auth line */
    const char *earlier_group;    /* that an earlier run may have put in require_group; or NULL */
    const char *without_password; /* groups, with ":" between, whose passwords do not count; or NULL */
};

/* Also replaces the lines of the guides of 0.2.0. A stack that only includes sudo's, as sudo-i may, stays as it is. */
void stack_plan_enable(struct plan *plan, const char *service, struct stack_wishes wishes);

void stack_plan_disable(struct plan *plan, const char *service);

/* The parts of a host that `enable` and `disable` change. Each file adds its part to a plan. */

#define SHARED_GROUP "sso-shared"
#define WHOLE_HOST "this host" /* in place of a service */
#define TIMER_UNIT "pam-k8s-oidc-refresh.timer"

/* In sudoers the last line wins. Other rules must win over ours, and our settings over others. */
#define RULE_PATH SUDOERS_D "/00-pam-k8s-oidc"
#define DEFAULTS_PATH SUDOERS_D "/zz-pam-k8s-oidc"

/* The accounts that tokens open over ssh. sshd reads their keys from root's files alone. */
struct token_accounts {
    struct list groups;  /* SHARED_GROUP, each memberOf, and `guarded`, whose members may have planted keys */
    struct list guarded; /* the groups for which sshd already reads only root's files */
    struct list shared;  /* the accounts that roles list */
};

/* accounts.c */
struct token_accounts accounts_find(const struct config *config);
void accounts_plan(struct plan *plan, const struct token_accounts *accounts);
struct list accounts_in_groups(const struct list *groups, const struct list *more);
void accounts_check_name(struct plan *plan, const char *name); /* for sshd_config, sudoers and a stack */

/* sshd_config.c: authorized keys */
#define KEYS_DIRECTORY "/etc/ssh/authorized_keys"
struct list keys_guarded_groups(void);
const char *keys_block(const struct list *groups);

/*
 * `before` and `after` are values of AuthorizedKeysFile. Returns the accounts' files in `before` that have a key which
 * is in no file of `after`.
 */
struct list keys_that_would_stop(const struct list *accounts, const struct list *before, const struct list *after);

/* sshd.c */
void sshd_plan_enable(struct plan *plan, const struct token_accounts *accounts, bool turns_passwords_off);
void sshd_plan_disable(struct plan *plan);
const char *sshd_token_limit(void); /* what keeps tokens from reaching sshd's stack; or NULL */

/* sudo.c. If `group` is NULL, the group of an earlier run stays. */
void sudo_plan_enable(struct plan *plan, const struct token_accounts *accounts, const char *group);
void sudo_plan_disable(struct plan *plan);

/* nsswitch.c */
void nsswitch_plan_enable(struct plan *plan);
void nsswitch_plan_disable(struct plan *plan);

/* enable.c: all parts. `check` uses it too. */
struct plan enable_plan(const struct config *config, const char *sudo_group, bool turns_passwords_off);

#endif
