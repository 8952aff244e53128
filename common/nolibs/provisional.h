/*
 * What an account will look like before it is made. sshd keeps the passwd entry that it got before authentication, so
 * the NSS module and the verifier both work it out here, from a name and a template.
 */
#ifndef COMMON_NOLIBS_PROVISIONAL_H
#define COMMON_NOLIBS_PROVISIONAL_H

#include <limits.h>
#include <sys/types.h>

#include "common/nolibs/ascii.h"

#define NSS_SERVICE "k8s_oidc"
#define NSS_LIBRARY "libnss_" NSS_SERVICE ".so.2"

/* `refresh` writes the template here, as one frame. */
#define TEMPLATE_NAME "new-accounts"
#define TEMPLATE_PATH "/run/pam-k8s-oidc/" TEMPLATE_NAME

enum {
    MAX_ACCOUNT_NAME_BYTES = 32,
    LOWEST_NEW_UID = 1000,
    HIGHEST_NEW_UID = INT_MAX, /* some programs take a uid for a signed number */
};

enum template_tag {
    TEMPLATE_CONFIG,
    TEMPLATE_FIRST_UID,
    TEMPLATE_LAST_UID,
    TEMPLATE_GID,
    TEMPLATE_HOME_BASE,
    TEMPLATE_SHELL,
    TEMPLATE_LISTED,
};

struct account_template {
    const char *config; /* the file that asks for new accounts */
    uid_t first_uid, last_uid;
    gid_t gid;
    const char *home_base, *shell;
    struct bytes listed; /* a list, as in a frame: the `accounts` of all roles */
};

/* The entry that sshd has kept. The NSS module exports it under this name, with the uid 0 if there is none. */
#define SSHD_ENTRY_SYMBOL "_nss_" NSS_SERVICE "_kept_entry"
struct sshd_entry {
    char name[MAX_ACCOUNT_NAME_BYTES + 1], home[PATH_MAX], shell[PATH_MAX];
    uid_t uid;
    gid_t gid;
};

/* False unless the input is one whole template that makes sense. `out` points into the input. */
bool provisional_decode(struct bytes input, struct account_template *out);

/* Whether the range is in order, and leaves out the uids of root, the system and nobody. */
bool provisional_range_is_valid(long long first_uid, long long last_uid);

/* Whether it is absolute, and fit for a field of passwd. */
bool provisional_path_is_valid(const char *path);

/* Whether the name has the form that a new account needs. Such a name is safe as a file's name, and as an argument. */
bool provisional_name_is_plain(const char *name);

/* Why no account of this name is ever made, or NULL. */
const char *provisional_name_error(const char *name, struct bytes listed);

/* The same name gives the same uid on every host and in every release. */
uid_t provisional_uid(const struct account_template *template, const char *name);

#endif
