/* Whether an account can be made: nothing has its name, its uid or its home, and it would inherit no rights. */
#ifndef HOST_ACCOUNTS_VACANCY_H
#define HOST_ACCOUNTS_VACANCY_H

#include "host/accounts/account_status.h"

/* Advice for a person who cannot have an own account. */
#define BY_ROLE                                                                                                        \
    "an administrator can make an account with another name, and give you a role that lists it under accounts"

/* Completes a plan whose `old` and `record` are set. `uid` is that of an unfinished account, or 0 for a missing one. */
bool vacancy_plan(struct error *error, const struct config *config, const struct owner *owner, const char *name,
                  uid_t uid, struct account_plan *plan);

#endif
