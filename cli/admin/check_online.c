/* `check --online`: it tries each step that a login needs from a source's servers, and prints the result. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/admin/check.h"
#include "common/nolibs/clock.h"
#include "common/oidc/token.h"
#include "common/util/text.h"
#include "host/cluster/cluster.h"
#include "host/issuer/issuer.h"
#include "host/replay/replay.h"

#define FIX_CONNECTION "check the URL, DNS, the firewall and proxy; for a private CA, set caFile"
#define PROBE "pam-k8s-oidc-check"

/* Prints a step. If it failed, `fix` is shown unless the error has its own. The next step gets the whole timeout. */
static bool report(struct error *error, struct deadline *deadline, const char *step, bool ok, const char *passed,
                   const char *fix)
{
    if (ok) {
        cli_print_step("ok", step, &(struct error){.reason = REASON_OK, .detail = passed});
    } else {
        struct error outcome = *error;

        if (!outcome.fix)
            outcome.fix = fix;
        cli_print_step("FAIL", step, &outcome);
    }
    *deadline = deadline_after(deadline->timeout_ms);
    return ok;
}

static void skip(const char *step, const char *why)
{
    cli_print_step("skip", step, &(struct error){.reason = REASON_OK, .detail = why});
}

static bool check_clock(struct error *error, struct deadline *deadline, const struct reply *reply)
{
    int64_t skew = clock_wall_ms() / 1000 - reply->date;

    if (reply->date <= 0) {
        skip("clock", "the server sends no Date");
        return true;
    }

    /* Some caches keep the server's Date and some write their own. So the real time is from Date to Date + Age. */
    if (skew > 0)
        skew = skew > reply->age ? skew - reply->age : 0;

    const char *position = "level with";
    if (skew < 0)
        position = "behind";
    if (skew > 0)
        position = "ahead of";

    const char *detail =
        xformat("the clock skew is %" PRId64 " s, with this host %s the server", (int64_t)llabs(skew), position);
    bool ok = llabs(skew) <= CLOCK_SKEW;
    if (!ok)
        error_set(error, REASON_UNAVAILABLE, "%s", detail);
    return report(error, deadline, "clock", ok, detail, "synchronise both clocks, as with: timedatectl set-ntp true");
}

static bool some_key_fits(struct error *error, const struct source *source, const json_t *set)
{
    for (size_t i = 0; i < jwks_count(set); i++) {
        struct key key;

        if (jwk_import(json_array_get(json_object_get(set, "keys"), i), &key))
            continue;
        FOR_EACH (const char *algorithm, &source->algorithms)
            if (jwk_fits(&key, algorithm_find(algorithm)))
                return true;
    }
    error_set(error, REASON_UNAVAILABLE, "no key fits any of %s", list_show(&source->algorithms));
    return ADVISE(error, "add the provider's algorithm to signingAlgorithms");
}

static bool report_keys(struct error *error, struct deadline *deadline, const struct source *source, const json_t *set)
{
    bool ok = set && some_key_fits(error, source, set);

    return report(error, deadline, "keys", ok, xformat("%zu usable", jwks_count(set)),
                  "check the key set's URL, and that it has an RSA key of 2048 bits, or an EC or Ed25519 "
                  "key, for signatures");
}

static bool check_no_device_grant(struct error *error, struct deadline *deadline, const struct config *config,
                                  const struct origin *origin, const json_t *document)
{
    const char *client = origin->source->bound_client_id;
    enum device_state state = device_state_of_bound_client(error, config, origin, document);

    if (state == DEVICE_NOT_LISTED) {
        skip("bound", "the provider lists no device endpoint, so the device grant was not tried");
        return true;
    }
    if (state == DEVICE_ON) {
        error_set(error, REASON_CONFIG,
                  "the device grant is on for the client \"%s\", so a bad host could start a sign-in with its own key",
                  client);
        error_advise(error, "turn it off at the provider, and give browser sign-in its own deviceFlow.clientId");
    } else if (state != DEVICE_OFF) {
        error_prefix(error, "cannot tell whether the device grant is off");
    }
    if (state == DEVICE_CLIENT_REFUSED)
        error_advise(error, "check that \"%s\" is a public client at the provider, with no secret", client);
    return report(error, deadline, "bound", state == DEVICE_OFF,
                  xformat("the device grant is off for the client \"%s\"", client), NULL);
}

/* Returns whether the document is good. A fault with a device grant only clears `*ok`, since tokens still work. */
static bool check_discovery(struct error *error, struct deadline *deadline, const struct config *config,
                            const struct origin *origin, bool *ok)
{
    const json_t *document = origin_discover(error, deadline, origin);

    if (!report(error, deadline, "discovery", document != NULL, "the document names this issuer",
                "check issuerUrl, or give discoveryUrl or jwksUrl"))
        return false;
    if (origin->source->device_flow)
        *ok &= report(error, deadline, "device", device_check(error, config, origin->source),
                      "the provider lets this client start a browser sign-in",
                      "check clientId, deviceFlow.clientSecretFile and deviceFlow.scopes, and allow the device grant "
                      "for this client at the provider");
    if (origin->source->bound_client_id)
        *ok &= check_no_device_grant(error, deadline, config, origin, document);
    return true;
}

/* For an issuer whose logins need no discovery. This host may be unable to reach the provider. */
static bool check_bound_client_if_reachable(struct error *error, struct deadline *deadline, const struct config *config,
                                            const struct origin *origin)
{
    const json_t *document = origin_discover(error, deadline, origin);

    *deadline = deadline_after(deadline->timeout_ms);
    if (document)
        return check_no_device_grant(error, deadline, config, origin, document);
    skip("bound", xformat("the device grant was not tried: %s", error->detail));
    return true;
}

static bool check_keys(struct error *error, struct deadline *deadline, const struct config *config,
                       const struct source *source)
{
    bool needs_discovery = source->device_flow || !(source->jwks_file || source->jwks_url);
    struct origin origin;
    struct reply reply;
    bool ok = true;

    if (!origin_open(error, config, source, &origin))
        return report_keys(error, deadline, source, NULL);
    if (!origin.api && (!source->jwks_file || source->device_flow)) {
        bool answered = https_send(error, deadline, &origin.connection, &(struct request){.url = origin.url}, &reply);

        if (!report(error, deadline, "TLS", answered, xformat("%s answers with a trusted certificate", origin.url),
                    FIX_CONNECTION))
            return false;
        ok = check_clock(error, deadline, &reply);
        if (needs_discovery && !check_discovery(error, deadline, config, &origin, &ok))
            return false;
    }
    if (source->bound_client_id && !needs_discovery)
        ok &= check_bound_client_if_reachable(error, deadline, config, &origin);

    const json_t *set;
    if (source->jwks_file)
        set = keys_read_file(error, source);
    else
        set = origin_fetch_keys(error, deadline, &origin).set;
    ok &= report_keys(error, deadline, source, set);
    return ok;
}

static bool check_issuer(struct error *error, struct deadline *deadline, const struct source *cluster,
                         const json_t *document)
{
    const char *issuer = json_text(document, "issuer");
    bool known = issuer && list_has(&cluster->issuers, issuer);

    if (!known) {
        error_set(error, REASON_UNAVAILABLE, "the cluster's real issuer is not issuerUrl");
        error_compare(error, list_show(&cluster->issuers), json_show(json_object_get(document, "issuer")));
    }
    return report(error, deadline, "issuer", known, xformat("the cluster's issuer is %s", known ? issuer : ""),
                  "set issuerUrl to the actual value");
}

static bool is_review(struct error *error, const json_t *reply)
{
    if (reply && !json_is_object(json_object_get(reply, "status")))
        return FAIL(error, REASON_UNAVAILABLE, "the reply has no status, so it is not a review");
    return reply != NULL;
}

static bool reviews_tokens(struct error *error, const struct deadline *deadline, const struct source *cluster,
                           struct api *api)
{
    return is_review(error, review_token(error, deadline, api, PROBE, &cluster->audiences));
}

static bool reviews_access(struct error *error, const struct deadline *deadline, struct api *api)
{
    const char *body = review_access_body(PROBE, &(struct list){0}, PROBE, NULL);

    return is_review(error, api_post(error, deadline, api, ACCESS_REVIEW_PATH, body, NULL));
}

bool check_reviews(struct error *error, const struct config *config, const struct source *source)
{
    const struct deadline deadline = deadline_after(config->timeout * 1000);
    struct api api;

    if (!source_uses_review(source) && !source->answers_rbac)
        return true;
    if (!api_open(error, config, source, &api))
        return false;
    if (source_uses_review(source) && !reviews_tokens(error, &deadline, source, &api))
        return false;
    if (source->answers_rbac)
        return reviews_access(error, &deadline, &api);
    return true;
}

static bool check_permissions(struct error *error, struct deadline *deadline, const struct source *cluster,
                              struct api *api)
{
    bool ok = true;

    if (source_uses_review(cluster))
        ok &= report(error, deadline, "review", reviews_tokens(error, deadline, cluster, api),
                     "this host may create TokenReviews", "check that server is a Kubernetes API server");
    if (cluster->answers_rbac)
        ok &= report(error, deadline, "rbac", reviews_access(error, deadline, api),
                     "this host may create SubjectAccessReviews", "check that server is a Kubernetes API server");
    if (cluster->renew_token)
        ok &= report(error, deadline, "renew", renewal_probe(error, deadline, cluster, api),
                     "this host may renew its own token", NULL);
    return ok;
}

static bool check_api(struct error *error, struct deadline *deadline, const struct config *config,
                      const struct source *cluster)
{
    struct api *api = xalloc(sizeof(*api));

    if (!api_open(error, config, cluster, api))
        return report(error, deadline, "files", false, NULL, NULL);

    /* This one request tests TLS, the credential, the issuer and the clock. */
    const json_t *document = api_get(error, deadline, api, DISCOVERY_PATH);
    const struct reply reply = api->reply;
    bool has_credential = !api->access.exec || api->plugin.output.data;
    if (has_credential && !report(error, deadline, "TLS", reply.status != 0,
                                  xformat("%s answers with a trusted certificate", api->access.server), FIX_CONNECTION))
        return false;
    if (!report(error, deadline, "user", has_credential && reply.status != 401,
                xformat("the credential of %s is not refused", api->access.origin),
                "make the exec plugin print an ExecCredential"))
        return false;

    /* A role with only `tokenreviews: create` may not read the document, and logins do not need it. */
    bool ok = true;
    if (document)
        ok = check_issuer(error, deadline, cluster, document);
    else
        skip("issuer", error_message(error));
    ok &= check_clock(error, deadline, &reply);
    ok &= check_permissions(error, deadline, cluster, api);
    return ok;
}

bool check_online(const struct config *config, const struct source *source)
{
    struct deadline deadline = deadline_after(config->timeout * 1000);
    struct error error = {0};

    cli_print(stdout, "%s %s:", source->is_cluster ? "Cluster" : "Issuer", source->name);

    bool ok = true;
    if (source_uses_api(source))
        ok = check_api(&error, &deadline, config, source);
    if (!source_uses_review(source) && (ok || !source_keys_from_api(source)))
        ok &= check_keys(&error, &deadline, config, source);
    if (source->single_use.leases)
        ok &= report(&error, &deadline, "leases", lease_probe(&error, &deadline, config, source),
                     "this host may create and clear Leases", NULL);
    putchar('\n');
    return ok;
}
