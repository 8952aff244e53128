/*
 * Posting forms to an OAuth provider as a public or a confidential client (RFC 6749).
 *
 * A provider does not publish how one client must send its secret. So a request that it refuses is sent again in
 * each other way, and the way that it accepts is kept for the next request.
 */
#ifndef COMMON_OIDC_OAUTH_H
#define COMMON_OIDC_OAUTH_H

#include "common/https/https.h"

#define DISCOVERY_PATH "/.well-known/openid-configuration"

enum auth_method {
    AUTH_POST,         /* first, because Dex ignores a Basic header at its device endpoint and reports no error */
    AUTH_BASIC,        /* Okta refuses a Basic header if the form has client_id */
    AUTH_BASIC_AND_ID, /* Ory's device endpoint reads client_id only from the form */
    AUTH_METHODS,
};

struct oauth_client {
    struct connection connection;
    const char *id;
    const char *secret; /* NULL for a public client */
    enum auth_method method;
};

struct oauth_request {
    const char *url;
    const char *fields; /* encoded already, and without the client's */
    const char *secret; /* a value in `fields` that no message may repeat; or NULL */
};

/* A member of a discovery document that must be an https URL. */
const char *oauth_endpoint(struct error *error, const json_t *discovery, const char *name);

/* Starts with AUTH_POST if `discovery` offers it, and otherwise with AUTH_BASIC. */
struct oauth_client oauth_client(struct connection connection, const json_t *discovery, const char *id,
                                 const char *secret);

/* Makes a new code_verifier, and returns its S256 code_challenge (RFC 7636). */
const char *oauth_pkce(struct error *error, const char **verifier);

/* Succeeds on any HTTP status. If the provider refuses every method, `out` is its first reply. */
bool oauth_post(struct error *error, const struct deadline *deadline, struct oauth_client *client,
                const struct oauth_request *request, struct reply *out);

/* The `error` of a 4xx, or NULL. */
const char *oauth_error(const struct reply *reply);

/* https_json(), with a failure that repeats no part of the client's secret or the request's. */
const json_t *oauth_json(struct error *error, const struct oauth_client *client, const struct oauth_request *request,
                         const struct reply *reply);

#endif
