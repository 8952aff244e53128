/* The checks that need no key and no server. */
#ifndef COMMON_POLICY_ROUTE_H
#define COMMON_POLICY_ROUTE_H

#include "common/config/config.h"
#include "common/token/token.h"

/* The one source that the token's unverified `iss` and `aud` fit. The token is shown to no other. */
const struct source *route_token(struct job *job, const struct config *config, const struct token *token);

/* Whether the source allows the token's algorithm. */
bool route_check_algorithm(struct job *job, const struct source *source, const struct token *token);

/* Whether the token was made for logging in here: `azp`, and not a logout token. */
bool route_check_purpose(struct job *job, const struct source *source, const struct token *token);

#endif
