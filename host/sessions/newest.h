/* Which login stands for a caller of sudo. */
#ifndef HOST_SESSIONS_NEWEST_H
#define HOST_SESSIONS_NEWEST_H

#include "host/sessions/record.h"

/*
 * For the verifier: the session of this account that the application was started in, which may have logged out.
 * `caller` is the application's real uid. Fails as `not-a-token` if there is none. Only the kernel's facts count here.
 */
const struct session *session_of_application(struct error *error, const char *account, uid_t caller);

/*
 * A person's newest login: the one whose token has the latest `iat`, for one issuer, `sub` and config. It is a copy of
 * that session's record, and outlasts the logout. So old windows can be judged by what the provider says now.
 */

/* Saves a session that is opening, if it is now its person's newest login. */
bool newest_login_save(struct error *error, const struct session *session);

/*
 * The newest login of the session's person, which may be the session itself. Its age is at most the session's. NULL if
 * a saved login cannot be read.
 */
const struct session *newest_login(struct error *error, const struct session *session);

/* Removes each saved login whose token has expired, unless its person has one of these sessions. */
void newest_login_tidy(const struct list *live_sessions);

#endif
