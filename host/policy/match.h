/* ownAccount's `match`: from a username to the name of an account, and back. */
#ifndef HOST_POLICY_MATCH_H
#define HOST_POLICY_MATCH_H

#include "host/config/config.h"

/* The part of the username under the `*` of the first pattern that fits. NULL if none fits, or if `own` is NULL. */
const char *match_account_of(const struct own_account *own, const char *username);

/* The username that the first pattern gives this account. */
const char *match_username_of(const struct own_account *own, const char *account);

/* The index of the first pattern that gives this username this account, or -1. */
int match_find(const struct own_account *own, const char *username, const char *account);

#endif
