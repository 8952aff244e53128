/* Getting the first tokens of a sign-in from the provider, by a browser or by the device grant. */
#ifndef CLI_TOKENS_GRANTS_H
#define CLI_TOKENS_GRANTS_H

#include "cli/tokens/issuer.h"

struct grant {
    const struct profile *profile;
    struct issuer issuer;
    struct list scopes;  /* those of the latest try; empty at first */
    const char *refusal; /* the provider's error code for that try, or NULL */
};

/*
 * Returns the provider's reply, with the tokens. The id_token must have this nonce; NULL chooses the device grant.
 * If the provider refuses the default scopes, it tries once more with fewer.
 */
const json_t *grant_tokens(struct error *error, struct grant *grant, const char *nonce);

#endif
