/* Words for a login that no role allows. Nothing here decides anything. */
#ifndef HOST_POLICY_REFUSAL_H
#define HOST_POLICY_REFUSAL_H

#include "host/policy/roles.h"

/* Sets the error. If the trace is enabled, it first adds why each role and each binding fell short. */
void refuse_no_role(struct error *error, struct trace *trace, const struct config *config,
                    const struct identity *identity, const struct login *login, const struct role_set *roles);

/* Whether the identity asks for its own account, and has or may have a role for that, but the account is missing. */
bool refusal_lacks_only_the_account(const struct login *login, const struct role_set *roles);

/* With such a role, the login's own_account_obstacle, and its own_account_name. Else NULL. */
const struct error *refusal_obstacle(const struct login *login, const struct role_set *roles);
const char *refusal_own_account(const struct login *login, const struct role_set *roles);

#endif
