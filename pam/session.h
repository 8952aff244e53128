/* The session hooks. The verifier writes the record. Each returns PAM_IGNORE for a login that had no grant. */
#ifndef PAM_SESSION_H
#define PAM_SESSION_H

#include "pam/attempt.h"

int session_open(pam_handle_t *pamh, struct options options);
int session_close(pam_handle_t *pamh, struct options options);

#endif
