/* The checks that need no key and no server. */
#ifndef HOST_POLICY_ROUTE_H
#define HOST_POLICY_ROUTE_H

#include "common/oidc/token.h"
#include "common/util/trace.h"
#include "host/config/config.h"

/*
 * Parses a token, and finds the one source that its `iss` and `aud` fit, which must allow its algorithm. The token is
 * shown to no other source. What was found before a failure stays set, for the audit line.
 */
bool route_token(struct error *error, struct trace *trace, const struct config *config, const char *text,
                 struct token *token, const struct source **source);

/* Only the source, by the token's `issuer` and `audiences`. */
const struct source *route_source(struct error *error, const struct config *config, const struct token *token);

enum client_kind {
    CLIENT_BEARER,  /* clientId, or a cluster's audiences */
    CLIENT_BROWSER, /* deviceFlow.clientId */
    CLIENT_BOUND,   /* boundClientId */
};

/* Which of its source's clients a token is for. If `aud` holds several, the one that is last above counts. */
enum client_kind route_client(const struct source *source, const struct token *token);

/* Whether the token was made for logging in here: `azp`, and not a logout token. */
bool route_check_purpose(struct error *error, const struct source *source, const struct token *token);

#endif
