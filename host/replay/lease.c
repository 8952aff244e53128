/* Records of single-use tokens that many hosts share: one Lease for each token. */
#include <inttypes.h>

#include "common/util/digest.h"
#include "common/util/text.h"
#include "host/replay/replay.h"

#define OUR_NAME "pam-k8s-oidc"
#define OWNER_LABEL "app.kubernetes.io/managed-by"
#define EXPIRY_LABEL OUR_NAME "/exp"
#define DRY_RUN "dryRun=All"

enum {
    KEEP_SECONDS = 3600,     /* after `exp`; the clocks of a cluster's API servers may differ by this much */
    PAGE_LEASES = 100,       /* the server deletes them one by one */
    MAX_PAGE_MS = 30 * 1000, /* not `timeout`: a page is slow while many hosts delete it, and no login waits */
    MAX_PAGES = 100,
    MAX_CLEAR_MS = 30 * 1000,
};

static const char *collection(const char *namespace)
{
    return xformat("/apis/coordination.k8s.io/v1/namespaces/%s/leases", namespace);
}

/* The Status in a reply that is not a success, or NULL. */
static const json_t *refusal_of(const struct api *api)
{
    if (api->reply.status == 0)
        return NULL;
    return json_read_object(IGNORE_ERROR, api->reply.body, REASON_UNAVAILABLE, "");
}

/* Adds the step and the fix to the error of a failed request. */
static bool explain_failure(struct error *error, const struct api *api, const char *verb, const char *namespace)
{
    const json_t *refusal = refusal_of(api);
    const json_t *cause = json_array_get(json_object_get(json_object_get(refusal, "details"), "causes"), 0);
    const char *message = json_text(refusal, "message");
    int status = api->reply.status;

    error_prefix(error, xformat("cannot %s the Leases of single-use tokens", verb));
    if (status == 404)
        return ADVISE(error, "create the namespace \"%s\", as examples/kubernetes/single-use.yaml does", namespace);
    if (status != 403)
        return false;
    if (text_is(json_text(cause, "reason"), "NamespaceTerminating"))
        return ADVISE(error, "the namespace \"%s\" is being deleted. See \"When Leases are lost\" in doc/single-use.md",
                      namespace);
    if (message && strstr(message, "exceeded quota"))
        return ADVISE(error, "run pam-k8s-oidc refresh, or raise the ResourceQuota of the namespace \"%s\"", namespace);
    return ADVISE(error,
                  "allow the user of %s the verbs create and deletecollection on Leases in the namespace \"%s\", as "
                  "examples/kubernetes/single-use.yaml does",
                  api->access.origin, namespace);
}

/* Sets `*created` to the server's time. The Lease says nothing about the token but its hash and its `exp`. */
static bool create(struct error *error, const struct deadline *deadline, struct api *api, const char *namespace,
                   const char *name, int64_t expires, bool dry_run, int64_t *created)
{
    const char *path = collection(namespace);
    const char *body = json_show(json_pack("{s:s, s:s, s:{s:s, s:{s:s, s:s}}}", "apiVersion", "coordination.k8s.io/v1",
                                           "kind", "Lease", "metadata", "name", name, "labels", OWNER_LABEL, OUR_NAME,
                                           EXPIRY_LABEL, xformat("%" PRId64, expires)));

    if (dry_run)
        path = xformat("%s?" DRY_RUN, path);

    const json_t *reply = api_post(error, deadline, api, path, body, NULL);
    if (!reply)
        return explain_failure(error, api, "create", namespace);

    const json_t *metadata = json_object_get(reply, "metadata");
    const char *date = json_text(metadata, "creationTimestamp");
    if (api->reply.status == 201 && text_is(json_text(metadata, "name"), name) && date && date_parse(date, created))
        return true;
    return FAIL(error, REASON_UNAVAILABLE, "the cluster's reply is not the new Lease with its creationTimestamp");
}

/* A 409 can also be a Conflict, as when many requests change one ResourceQuota. */
static bool already_exists(const struct api *api)
{
    return api->reply.status == 409 && text_is(json_text(refusal_of(api), "reason"), "AlreadyExists");
}

/* The name is a hash of the header and payload. Anyone can make a second valid signature, and `jti` is optional. */
bool lease_record(struct error *error, const struct deadline *deadline, struct api *api, const char *namespace,
                  const struct token *token, bool dry_run)
{
    const char *hash = sha256_hex(error, token->jws.signed_part);
    int64_t expires = token->expires.seconds, created = 0;

    if (!hash)
        return false;
    if (!create(error, deadline, api, namespace, xformat(OUR_NAME "-%s", hash), expires, dry_run, &created)) {
        if (!already_exists(api))
            return false;
        if (api->reply.was_resent && !dry_run)
            error_set(error, REASON_UNAVAILABLE,
                      "the request for this single-use token's Lease was sent again after a failure, and then the "
                      "Lease existed. Either the first request or another login created it");
        else
            error_set(error, REASON_REPLAYED, "this single-use token has already been used, on this host or another");
        return ADVISE(error, "get a new token");
    }

    /* Otherwise a host whose clock is behind would accept a token again once its first Lease was cleared. */
    if (!token_has_expired(token, created))
        return true;
    error_set(error, REASON_EXPIRED, "the token expired %" PRId64 " s ago by the cluster's clock", created - expires);
    error_compare(error, xformat("\"exp\" after %s", date_format(created)), date_format(expires));
    return ADVISE(error, "get a new token. If it is new, check the clocks of this host and of the cluster");
}

/* A dry run shows the clock that dates the Leases. The reply's Date header may be a proxy's. */
static bool read_clock(struct error *error, const struct deadline *deadline, struct api *api, const char *namespace,
                       int64_t *now)
{
    const char *name = xformat(OUR_NAME "-probe-%" PRId64, clock_wall_ms()); /* A fixed name could be taken. */

    return create(error, deadline, api, namespace, name, 0, true, now);
}

/*
 * Deletes one page of our Leases whose `exp` is before `limit`. The server selects them, and skips those that another
 * host has just deleted.
 */
static bool delete_page(struct error *error, const struct deadline *deadline, struct api *api, const char *namespace,
                        int64_t limit, bool dry_run, bool *has_more)
{
    const char *selector = xformat(OWNER_LABEL "=" OUR_NAME "," EXPIRY_LABEL "<%" PRId64, limit);
    const char *path =
        xformat("%s?labelSelector=%s&limit=%d", collection(namespace), text_form_encode(selector), PAGE_LEASES);

    if (dry_run)
        path = xformat("%s&" DRY_RUN, path);

    const json_t *reply = api_delete(error, deadline, api, path);
    if (!reply)
        return explain_failure(error, api, "delete", namespace);
    *has_more = json_filled_text(json_object_get(reply, "metadata"), "continue") != NULL;
    return true;
}

static bool delete_pages(struct error *error, const struct api *api, const char *namespace, int64_t limit)
{
    int64_t end_ms = clock_steady_ms() + MAX_CLEAR_MS;
    bool has_more = true;

    /* Each page starts at the top. `continue` would lead through Leases that other hosts have deleted since. */
    for (int page = 0; has_more && page < MAX_PAGES && clock_steady_ms() < end_ms; page++) {
        const struct deadline deadline = deadline_after(MAX_PAGE_MS);
        const struct block *mark = arena_mark();
        struct api copy = *api; /* a call leaves pointers to the page's memory in it */

        if (!delete_page(error, &deadline, &copy, namespace, limit, false, &has_more))
            return false;
        arena_release(mark);
    }
    return true;
}

static bool is_first_to_name(const struct config *config, const struct lease_store *store)
{
    FOR_EACH (const struct source *source, &config->sources) {
        const struct lease_store *other = source->single_use.leases;

        if (other && text_is(other->cluster, store->cluster) && text_is(other->namespace, store->namespace))
            return other == store;
    }
    return true;
}

bool lease_clear(struct error *error, const struct config *config, const struct source *source)
{
    const struct lease_store *store = source->single_use.leases;
    const struct deadline deadline = deadline_after(config->timeout * 1000);
    struct api api;
    int64_t now = 0;

    if (!store || !is_first_to_name(config, store))
        return true;
    if (!api_open(error, config, config_source(config, store->cluster), &api))
        return false;
    if (!read_clock(error, &deadline, &api, store->namespace, &now)) {
        /* A full ResourceQuota refuses even a dry run, and only clearing makes room again. */
        if (api.reply.status != 403 || api.reply.date <= 0)
            return false;
        now = clock_wall_ms() / 1000;
        if (api.reply.date < now) /* A Lease is then deleted too early only if both clocks are wrong. */
            now = api.reply.date;
    }
    return delete_pages(error, &api, store->namespace, now - KEEP_SECONDS);
}

bool lease_probe(struct error *error, const struct deadline *deadline, const struct config *config,
                 const struct source *source)
{
    const struct lease_store *store = source->single_use.leases;
    struct api api;

    if (!store)
        return true;
    if (!api_open(error, config, config_source(config, store->cluster), &api))
        return false;
    if (!read_clock(error, deadline, &api, store->namespace, &(int64_t){0}))
        return false;
    return delete_page(error, deadline, &api, store->namespace, 0, true, &(bool){0});
}
