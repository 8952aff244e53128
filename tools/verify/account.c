/* The task that makes an account at its first login. */
#include "tools/verify/verify.h"

bool verify_create_account(struct error *error, struct task *task)
{
    (void)task;
    return FAIL(error, REASON_UNAVAILABLE, "no account can be made");
}
