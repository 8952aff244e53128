/* The identity of a recorded session, by today's config. Its token's dates, signature and binding are not checked
 * again. */
#ifndef HOST_SESSIONS_RECORDED_H
#define HOST_SESSIONS_RECORDED_H

#include "host/policy/identity.h"
#include "host/sessions/record.h"

/* The identity as it was at the login. Only deny rules can judge it, since its source may be gone. */
struct identity recorded_identity(const struct session *session);

/* Finds today's source, maps the claims, and applies requiredClaims. `out` is also set if only that last step fails. */
bool recorded_identity_today(struct error *error, const struct config *config, const struct session *session,
                             struct identity *out);

struct sign_in recorded_sign_in(const struct session *session);

#endif
