#ifndef PAM_BROWSER_H
#define PAM_BROWSER_H

#include "pam/attempt.h"

/* Shows a link, waits for the person to approve it, and puts the id_token in the attempt's question. */
bool browser_sign_in(struct attempt *attempt, const struct config *config);

#endif
