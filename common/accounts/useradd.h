/* Making an account with the system's useradd, whole or not at all. */
#ifndef COMMON_ACCOUNTS_USERADD_H
#define COMMON_ACCOUNTS_USERADD_H

#include "common/accounts/standing.h"

/* The path of useradd or userdel, or NULL. */
const char *useradd_find_tool(const char *name);

/*
 * Makes the account and its tie. The caller holds a lock on an open file, and has found STANDING_TO_MAKE under it.
 * If the caller is killed, the work goes on, and keeps that lock until it is done.
 */
bool useradd_make(struct error *error, const struct new_account *account);

#endif
