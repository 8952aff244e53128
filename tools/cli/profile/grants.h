/* The two ways to sign in. Each returns the provider's reply, with the tokens. */
#ifndef TOOLS_CLI_PROFILE_GRANTS_H
#define TOOLS_CLI_PROFILE_GRANTS_H

#include "tools/cli/profile/issuer.h"

/* By authorization code. The id_token must have this nonce. */
const json_t *grant_by_browser(struct error *error, const struct profile *profile, struct issuer *issuer,
                               const char *nonce);

const json_t *grant_by_device(struct error *error, const struct profile *profile, const struct issuer *issuer);

#endif
