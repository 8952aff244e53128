/* The entry points: all that the module exports. */
#include <security/pam_modules.h>

#include "pam/internal.h"

#define EXPORT __attribute__((visibility("default")))

/*
 * Decides everything, because some applications never call acct_mgmt. Never returns PAM_IGNORE: on a
 * `required` line, that result would let any other module admit the login.
 */
EXPORT int pam_sm_authenticate(pam_handle_t *pamh, int flags, int argc, const char **argv)
{
    grant_withdraw(pamh); /* applications reuse the handle for further attempts */
    return attempt_run(pamh, flags, argc, argv);
}

/* Also runs on logins that never reached this module, such as by public key. */
EXPORT int pam_sm_setcred(pam_handle_t *pamh, int flags, int argc, const char **argv)
{
    (void)argc;
    (void)argv;
    if (!(flags & (int)PAM_DELETE_CRED))
        new_account_guard(pamh);
    return grant_apply(pamh, flags);
}

/* Also runs without authenticate, as under sudo's NOPASSWD. */
EXPORT int pam_sm_acct_mgmt(pam_handle_t *pamh, int flags, int argc, const char **argv)
{
    (void)flags;
    (void)argc;
    (void)argv;
    return grant_check_account(pamh);
}

EXPORT int pam_sm_open_session(pam_handle_t *pamh, int flags, int argc, const char **argv)
{
    (void)flags;
    new_account_guard(pamh); /* an earlier `sufficient` module keeps setcred from running */
    return session_open(pamh, attempt_options(argc, argv));
}

EXPORT int pam_sm_close_session(pam_handle_t *pamh, int flags, int argc, const char **argv)
{
    (void)flags;
    return session_close(pamh, attempt_options(argc, argv));
}
