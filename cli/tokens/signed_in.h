/* The tokens that `login` has kept for a profile with an issuerUrl. */
#ifndef CLI_TOKENS_SIGNED_IN_H
#define CLI_TOKENS_SIGNED_IN_H

#include "cli/tokens/store.h"
#include "common/oidc/token.h"

/* Gives an id_token that is still fresh, renewed if need be. It never opens a browser, and never reads standard input.
 */
bool signed_in_tokens(struct error *error, const struct profile *profile, struct stored *out);

/* Reads the kept tokens, and renews nothing. Fails if the person must run `login`. */
bool signed_in_peek(struct error *error, const struct profile *profile, struct stored *out);

/* When the kept id_token, which is `token`, expires by this machine's clock. That clock may be wrong. */
int64_t signed_in_expiry(const struct stored *stored, const struct token *token);

/* What to call the person: the address, or else the username, or else `sub`. */
const char *signed_in_name(const json_t *claims);

bool signed_in_has_unverified_email(const json_t *claims);

#endif
