/* What a host gets from an issuer: its keys, and the token of a browser sign-in. */
#ifndef HOST_ISSUER_ISSUER_H
#define HOST_ISSUER_ISSUER_H

#include <openssl/types.h>

#include "common/nolibs/clock.h"
#include "common/oidc/device_grant.h"
#include "common/oidc/jws.h"
#include "common/oidc/oauth.h"
#include "common/util/error.h"
#include "common/util/json.h"
#include "host/cluster/cluster.h"
#include "host/config/config.h"

/* jwks.c: public keys, from JSON (RFC 7517) to OpenSSL. */

struct key {
    EVP_PKEY *public_key;          /* the arena frees it */
    const struct algorithm *curve; /* the algorithm of its curve; NULL for RSA */
    const char *algorithm;         /* its `alg`, or NULL */
};

/* Returns why the key cannot verify signatures here, or NULL if it can. */
const char *jwk_import(const json_t *jwk, struct key *out);

/* A key from a point on this curve, in the form of SEC 1. False if it is no such point. */
bool jwk_import_point(const struct algorithm *curve, struct bytes point, struct key *out);

/* Whether the algorithm fits the key's type, curve and `alg`. */
bool jwk_fits(const struct key *key, const struct algorithm *algorithm);

/* Whether the signature is this key's, by an algorithm that fits it. */
bool jwk_verifies(const struct key *key, const struct algorithm *algorithm, struct bytes message,
                  struct bytes signature);

/* Also jwks.c: key sets. A key set is a JSON object whose "keys" is an array of JWKs. */

/* A new set of only the usable keys. With none, fails with `reason`, and says what `origin` lacked. */
const json_t *jwks_usable(struct error *error, const json_t *set, enum reason reason, const char *origin);

size_t jwks_count(const json_t *set);

/*
 * Tries the keys that have the token's `kid`, or all keys if it has no `kid`. No other key is imported. Fails as
 * `algorithm` if the token names a key that its algorithm does not fit, and otherwise as `signature`.
 */
bool jwks_verify(struct error *error, const json_t *set, const struct jws *jws);

/* origin.c: where a source's keys are published, and fetching them from there. */

struct origin {
    const struct source *source;
    const char *url;              /* of the key set, or of the discovery document that names it */
    struct connection connection; /* with a credential only if `api` is set */
    struct api *api;              /* set if the keys come from the cluster's API server */
};

/* Reads the source's CA file or kubeconfig, and makes no request. */
bool origin_open(struct error *error, const struct config *config, const struct source *source, struct origin *out);

/* The source's discovery document, which must name its issuer. */
const json_t *origin_discover(struct error *error, const struct deadline *deadline, const struct origin *origin);

/* Any outcome but FETCHED_KEYS also sets the error. */
struct fetched {
    enum {
        FETCHED_CONFIG_FAULT, /* the exec plugin cannot be run */
        FETCHED_HELPER_FAULT, /* the request was not made, or had too little time */
        FETCHED_OUTAGE,       /* no answer, a 5xx or an error page, which says nothing about the keys */
        FETCHED_REFUSAL,      /* a 4xx other than 408 and 429: the server is up, and will not give the keys */
        FETCHED_NO_KEYS,      /* a key set without a usable key */
        FETCHED_KEYS,
    } outcome;
    const json_t *set; /* at least one key, all usable; or NULL */
};

struct fetched origin_fetch_keys(struct error *error, const struct deadline *deadline, const struct origin *origin);

/* keys.c: verifying a signature with a source's keys: from its file, from the cache, or fetched. */

/* Sets `*outage` to the error if a fetch has failed and keys past their ttl were used instead. */
bool keys_verify(struct error *error, struct trace *trace, const struct deadline *deadline, const struct config *config,
                 const struct source *source, const struct jws *jws, const char **outage);

/* Fetches the source's keys whatever their age, and fails unless they are in the cache afterwards. */
const json_t *keys_refresh(struct error *error, const struct deadline *deadline, const struct config *config,
                           const struct source *source);

/* The usable keys of the source's jwksFile. */
const json_t *keys_read_file(struct error *error, const struct source *source);

/*
 * device.c: the device grant for an issuer in a host's config. It only obtains an id_token, which decide() then judges
 * like any other token. Each request gets the config's whole `timeout`.
 */

/* The issuer with this name, which must have deviceFlow; or NULL with a `config` error. */
const struct source *device_source(struct error *error, const struct config *config, const char *name);

/* Asks the issuer for a code, in two requests. */
bool device_begin(struct error *error, const struct config *config, const struct source *source,
                  struct device_grant *out);

/* The link as a QR code of text lines, or NULL if the helper cannot draw one that fits a terminal. */
const char *device_qr_code(const struct device_grant *grant);

/* What another process needs to wait for the approval. The client's secret is not in it. */
struct bytes device_save(const struct device_grant *grant);
bool device_resume(struct error *error, const struct config *config, const struct source *source, struct bytes bytes,
                   struct device_grant *out);

/*
 * Polls for up to DEVICE_WAIT_MS, and returns the id_token. A denial fails as `no-role`, and no answer as `expired`.
 * An outage is the error only if it lasts to the end.
 */
const char *device_wait(struct error *error, struct device_grant *grant);

/* Starts a sign-in that nobody will approve, to find out whether the provider accepts the client. */
bool device_check(struct error *error, const struct config *config, const struct source *source);

enum device_state {
    DEVICE_UNKNOWN,        /* the error says why */
    DEVICE_CLIENT_REFUSED, /* the provider does not know the client, or wants its secret */
    DEVICE_NOT_LISTED,     /* the provider names no endpoint for the grant */
    DEVICE_OFF,
    DEVICE_ON,
};

/* Asks for a code as the issuer's boundClientId. The device grant should be off for that client. */
enum device_state device_state_of_bound_client(struct error *error, const struct config *config,
                                               const struct origin *origin, const json_t *discovery);

#endif
