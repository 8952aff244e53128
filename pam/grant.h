/*
 * A grant is what authenticate leaves for the other hooks: who logged in, as which account, with which
 * groups.
 *
 * It is kept as PAM data. Under keyboard-interactive, though, sshd authenticates in a forked child, and only
 * the PAM environment comes back. ~/.pam_environment can write there too, so that copy is signed with a key
 * that was made when the module was loaded, before the fork.
 */
#ifndef PAM_GRANT_H
#define PAM_GRANT_H

#include <security/pam_modules.h>

#include "common/decide.h"

/* Sets the K8S_OIDC_* variables, and leaves a grant that takes effect only if the whole stack succeeds. */
bool grant_offer(pam_handle_t *pamh, struct job *job, const char *account, const struct decision *decision);

/* Removes any grant and its variables. */
void grant_withdraw(pam_handle_t *pamh);

/* The results of acct_mgmt and setcred: PAM_IGNORE without a grant. */
int grant_check_account(pam_handle_t *pamh);
int grant_apply(pam_handle_t *pamh, int flags);

#endif
