/* Making an account with the system's useradd, whole or not at all. */
#ifndef HOST_ACCOUNTS_USERADD_H
#define HOST_ACCOUNTS_USERADD_H

#include "host/accounts/account_status.h"

/*
 * Makes the account and its owner's record. The caller holds owner_records_lock(), and has found ACCOUNT_TO_MAKE under
 * it. If the caller is killed, the work goes on, and keeps that lock until it is done.
 */
bool useradd_make(struct error *error, const struct account_plan *plan);

#endif
