/* Where a source's keys are published, and fetching them from there. */
#ifndef HOST_ISSUER_ORIGIN_H
#define HOST_ISSUER_ORIGIN_H

#include "common/oidc/oauth.h"
#include "host/cluster/api.h"
#include "host/config/config.h"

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

/* Any outcome but FETCHED_KEYS comes with a failure. */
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

#endif
