/* An OpenID provider as a client sees it. A profile's sign-in and a kubeconfig's auth-provider both renew here. */
#ifndef CLI_TOKENS_ISSUER_H
#define CLI_TOKENS_ISSUER_H

#include "cli/tokens/profile.h"
#include "common/oidc/oauth.h"
#include "common/oidc/token.h"

#define TRY_LATER "try again later" /* ends the message about an outage */
#define GOOGLE_ISSUER "https://accounts.google.com"

enum {
    ISSUER_TIMEOUT_MS = 15 * 1000
};

/* What a profile or a kubeconfig says about its provider. */
struct issuer_settings {
    const char *url;
    const char *url_key;      /* where the user sets `url`, for a message */
    bool ignores_final_slash; /* kubectl ignores it, so kubeconfigs have the URL in both forms */
    const char *client_id;
    const char *client_secret; /* may be NULL */
    struct connection connection;
    bool needs_iat; /* for a bound sign-in */
};

struct issuer {
    const json_t *discovery;
    const char *url; /* as the provider writes it */
    const char *token_url;
    struct oauth_client client;
    bool needs_iat;
};

struct oidc_tokens {
    const char *id_token, *refresh_token;
};

enum refresh_result {
    REFRESH_DONE,
    REFRESH_FAILED,       /* the provider gave no tokens */
    REFRESH_NO_ID_TOKEN,  /* the provider's reply has no id_token */
    REFRESH_BAD_ID_TOKEN, /* the new id_token failed a check */
};

/* Fetches the discovery document. Fails if the document names another issuer. */
bool issuer_discover(struct error *error, const struct issuer_settings *settings, const struct deadline *deadline,
                     struct issuer *out, struct reply *reply);

/* Reads the files that a profile names, and calls issuer_discover(). */
bool issuer_open(struct error *error, const struct profile *profile, struct issuer *out);

/* Posts to the token endpoint. After a failure, `reply` shows whether the provider refused or is down. */
const json_t *issuer_ask(struct error *error, struct issuer *issuer, const struct deadline *deadline,
                         const char *fields, const char *secret, struct reply *reply);

/* If a request has failed because the provider is down, says so in the error and returns true. */
bool issuer_explain_outage(struct error *error, const struct reply *reply);

/*
 * Checks the first id_token of a sign-in: iss, aud, azp, sub, exp and, unless it is NULL, the nonce. The token came
 * straight from the provider over TLS, so its signature is left to the host (OpenID Connect Core, 3.1.3.7).
 */
bool issuer_check_token(struct error *error, const struct issuer *issuer, const char *text, const char *nonce,
                        struct token *out);

/*
 * Sends the refresh token. The new id_token must be for the same user as the old id_token, which may be NULL, and must
 * not be older. Its `iss`, `aud` and `azp` must fit the settings, or equal those of the old id_token.
 * `tokens->id_token` changes only with REFRESH_DONE.
 *
 * After every result but REFRESH_FAILED the caller must save `tokens->refresh_token`: the old refresh token may be
 * spent.
 */
enum refresh_result issuer_refresh(struct error *error, struct issuer *issuer, const struct deadline *deadline,
                                   struct oidc_tokens *tokens, struct reply *reply);

#endif
