#ifndef PAM_NEW_ACCOUNT_H
#define PAM_NEW_ACCOUNT_H

#include "pam/verifier.h"

/* Has the verifier make the account of a REPLY_NEW_ACCOUNT, once the whole stack has succeeded. */
bool new_account_create(const struct attempt *attempt, struct bytes account);

#endif
