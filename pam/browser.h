#ifndef PAM_BROWSER_H
#define PAM_BROWSER_H

#include "pam/verifier.h"

/* Shows a link, waits for the person to approve it, and has the id_token judged. */
/* Call hangup_release() once the audit line is written. */
void browser_sign_in(const struct attempt *attempt, struct hangup *hangup, struct reply *reply);

#endif
