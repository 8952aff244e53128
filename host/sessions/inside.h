#ifndef HOST_SESSIONS_INSIDE_H
#define HOST_SESSIONS_INSIDE_H

#include "host/sessions/record.h"

/*
 * For the verifier: the session of this account that the application was started in, which may have logged out.
 * `caller` is the application's real uid. Fails as `not-a-token` if there is none. Only the kernel's facts count here.
 */
const struct session *session_of_application(struct error *error, const char *account, uid_t caller);

#endif
