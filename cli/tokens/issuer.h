/* Talking to the provider of a profile with an issuerUrl. */
#ifndef CLI_TOKENS_ISSUER_H
#define CLI_TOKENS_ISSUER_H

#include "cli/tokens/profile.h"
#include "common/oidc/oauth.h"
#include "common/oidc/token.h"

#define TRY_LATER "try again later" /* ends the message about an outage */

enum {
    ISSUER_TIMEOUT_MS = 15 * 1000
};

struct issuer {
    const json_t *discovery;
    struct oauth_client client;
    const char *token_url;
};

/* Reads the profile's files, and fetches the discovery document. */
bool issuer_open(struct error *error, const struct profile *profile, struct issuer *out);

/* Posts to the token endpoint. After a failure, `reply` tells a provider that says no from one that is down. */
const json_t *issuer_ask(struct error *error, struct issuer *issuer, const char *fields, const char *secret,
                         struct reply *reply);

/* If a request has failed because the provider is down, says so in the error and returns true. */
bool issuer_explain_outage(struct error *error, const struct reply *reply);

/*
 * Checks iss, aud, azp, sub, exp and, unless it is NULL, the nonce. The token came straight from the provider over TLS,
 * so its signature is left to the host (OpenID Connect Core, 3.1.3.7).
 */
bool issuer_check_token(struct error *error, const struct profile *profile, const char *text, const char *nonce,
                        struct token *out);

#endif
