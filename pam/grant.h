/*
 * A grant is what authenticate leaves for the other hooks: who logged in, as which account, with which groups. It is
 * kept as PAM data.
 */
#ifndef PAM_GRANT_H
#define PAM_GRANT_H

#include "pam/verifier.h"

/* Sets the K8S_OIDC_* variables, and leaves a grant that takes effect only if the whole stack succeeds. */
bool grant_prepare(const struct attempt *attempt, const struct reply *reply);

/* Removes any grant and its variables. */
void grant_withdraw(pam_handle_t *pamh);

/* The results of acct_mgmt and setcred: PAM_IGNORE without a grant. */
int grant_check_account(pam_handle_t *pamh);
int grant_apply(pam_handle_t *pamh, int flags);

/* The REPLY_SESSION of a grant that has taken effect, and the attempt that earned it; or NULL data. */
struct bytes grant_session(pam_handle_t *pamh, struct attempt *attempt);

#endif
