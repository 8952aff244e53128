/* Where a source's keys are published, and fetching them from there. */
#include "common/util/near_miss.h"
#include "common/util/text.h"
#include "host/issuer/issuer.h"

/* The `jwks_uri` in a cluster's own discovery document often names a host that only its nodes can reach. */
#define API_KEYS_PATH "/openid/v1/jwks"

static const char *discovery_url(const struct source *source)
{
    return source->discovery_url ? source->discovery_url : text_url_join(source->issuer_url, DISCOVERY_PATH);
}

bool origin_open(struct error *error, const struct config *config, const struct source *source, struct origin *out)
{
    *out = (struct origin){.source = source, .connection.proxy = source->proxy};
    if (source_keys_from_api(source)) {
        out->api = xalloc(sizeof(*out->api));
        if (!api_open(error, config, source, out->api))
            return false;
        out->url = text_url_join(out->api->access.server, API_KEYS_PATH);
        out->connection = out->api->access.connection;
        return true;
    }
    out->connection.ca = source->ca_data;
    out->url = source->jwks_url ? source->jwks_url : discovery_url(source);
    if (!source->ca_file)
        return true;
    out->connection.ca = https_read_ca(error, file_open_safe, source->ca_file);
    return out->connection.ca != NULL;
}

static const json_t *get_json(struct error *error, const struct deadline *deadline, const struct origin *origin,
                              const char *url, struct reply *reply)
{
    if (!https_send(error, deadline, &origin->connection, &(struct request){.url = url}, reply))
        return NULL;
    return https_json(error, url, reply);
}

static const json_t *discover(struct error *error, const struct deadline *deadline, const struct origin *origin,
                              struct reply *last)
{
    const struct source *source = origin->source;
    const char *url = discovery_url(source);
    const json_t *document = get_json(error, deadline, origin, url, last);
    const char *issuer = json_text(document, "issuer");

    if (!document)
        return NULL;
    if (issuer && list_has(&source->issuers, issuer))
        return document;

    const char *difference = issuer ? near_miss(&source->issuers, issuer) : NULL;
    error_set(error, REASON_UNAVAILABLE, "%s: the discovery document does not name this issuer", url);
    error_compare(error, list_show(&source->issuers), json_show(json_object_get(document, "issuer")));
    error_advise(error, "set issuerUrl to exactly what the provider calls itself");
    if (difference)
        error_advise(error, "%s: %s", difference, error->fix);
    return NULL;
}

const json_t *origin_discover(struct error *error, const struct deadline *deadline, const struct origin *origin)
{
    return discover(error, deadline, origin, &(struct reply){0});
}

/* The document at the keys' URL. `*last` is the last reply. */
static const json_t *download(struct error *error, const struct deadline *deadline, const struct origin *origin,
                              const char **url, struct reply *last)
{
    *url = origin->url;
    if (origin->api) {
        const json_t *document = api_get(error, deadline, origin->api, API_KEYS_PATH);

        *last = origin->api->reply;
        return document;
    }
    if (!origin->source->jwks_url) {
        const json_t *discovery = discover(error, deadline, origin, last);

        if (!discovery)
            return NULL;
        *url = oauth_endpoint(error, discovery, "jwks_uri");
        if (!*url)
            return NULL;
    }
    return get_json(error, deadline, origin, *url, last);
}

struct fetched origin_fetch_keys(struct error *error, const struct deadline *deadline, const struct origin *origin)
{
    const char *url;
    struct reply last = {0};
    const json_t *document = download(error, deadline, origin, &url, &last);
    const json_t *set = NULL;

    if (document)
        set = jwks_usable(error, document, REASON_UNAVAILABLE, url);
    if (set)
        return (struct fetched){.outcome = FETCHED_KEYS, .set = set};
    if (last.fault == FAULT_HELPER)
        return (struct fetched){.outcome = FETCHED_HELPER_FAULT};
    if (last.fault == FAULT_CONFIG)
        return (struct fetched){.outcome = FETCHED_CONFIG_FAULT};
    if (json_is_array(json_object_get(document, "keys")))
        return (struct fetched){.outcome = FETCHED_NO_KEYS};
    if (last.status / 100 == 4 && last.status != 408 && last.status != 429)
        return (struct fetched){.outcome = FETCHED_REFUSAL};
    return (struct fetched){.outcome = FETCHED_OUTAGE};
}
