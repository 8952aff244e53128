/*
 * A tie says who made an account, since a username can pass to another person and a `sub` cannot. It is one JSON file
 * for each account, and doc/accounts.md gives its format, which must stay readable.
 *
 * Ties are kept beside /etc/passwd and not in stateDir. Like the accounts, they hold for every config and every
 * application on the host, and they outlast a purge of the package.
 */
#ifndef COMMON_ACCOUNTS_TIE_H
#define COMMON_ACCOUNTS_TIE_H

#include <sys/types.h>

#include "common/base/bytes.h"
#include "common/base/error.h"

#define TIE_DIRECTORY "/etc/pam-k8s-oidc-accounts"

struct tie {
    const char *issuer, *sub;
    uid_t uid;        /* an account of the same name with another uid was made by hand */
    bool is_finished; /* the tie is written before useradd runs, and again with this after it has succeeded */
};

struct bytes tie_encode(const struct tie *tie);
const struct tie *tie_decode(struct error *error, struct bytes text, const char *what);

/* `*out` is NULL if the name has no tie. Fails as `unavailable`. */
bool tie_read(struct error *error, const char *name, const struct tie **out);

/* Whether the tie of another name has this uid. That account may be gone while its files are not. */
bool tie_find_uid(struct error *error, const char *name, uid_t uid, bool *is_held);

/* The tie is on disk when this returns. */
bool tie_write(struct error *error, const char *name, const struct tie *tie);

void tie_remove(const char *name);

#endif
