/* The device grant for an issuer in a host's config. */
#include <string.h>

#include "common/https/helper.h"
#include "common/nolibs/clock.h"
#include "common/util/bytes.h"
#include "common/util/text.h"
#include "common/util/yaml_schema.h"
#include "host/issuer/issuer.h"

/* The fields of device_save()'s frame. */
enum saved_field {
    SAVED_TOKEN_URL,
    SAVED_DEVICE_CODE,
    SAVED_CODE_VERIFIER,
    SAVED_METHOD,
    SAVED_INTERVAL,
    SAVED_EXPIRES,
};

const struct source *device_source(struct error *error, const struct config *config, const char *name)
{
    const struct source *source = config_source(config, name);

    if (!source) {
        tree_fail(error, config->node, "device=%s needs an issuer of that name with deviceFlow; add one", name);
        return NULL;
    }
    if (!source->device_flow) {
        tree_fail(error, source->node, "device=%s needs an issuer of that name with deviceFlow; add deviceFlow: {}",
                  name);
        return NULL;
    }
    return source;
}

/* An id_token needs `openid`. If the config lists no scopes, this adds the standard scope of the username's claim. */
static const char *scopes(const struct source *source)
{
    const struct list *listed = &source->device_flow->scopes;
    struct list all = {0};

    if (!list_has(listed, "openid"))
        list_add(&all, "openid");
    list_extend(&all, listed);
    if (!listed->count && source_uses_email(source))
        list_add(&all, "email");
    else if (!listed->count && text_is(source->username_claim, "preferred_username"))
        list_add(&all, "profile");
    return text_form_encode(list_join(&all, " "));
}

static const char *code_endpoint(struct error *error, const struct source *source, const json_t *discovery)
{
    if (source->device_flow && source->device_flow->endpoint)
        return source->device_flow->endpoint;

    const char *url = oauth_endpoint(error, discovery, "device_authorization_endpoint");
    if (!url)
        error_advise(error, "turn on the device grant at the provider, or set deviceFlow.endpoint");
    return url;
}

/* Fills in what the config says: the client, but not how it sends its secret. */
static bool open_client(struct error *error, const struct config *config, const struct source *source,
                        struct origin *origin, struct device_grant *out)
{
    const struct device_flow *flow = source->device_flow;
    const char *secret = NULL;

    if (flow->client_secret_file) {
        secret =
            schema_read_secret_file(error, file_open_safe, flow->node, "clientSecretFile", flow->client_secret_file);
        if (!secret)
            return false;
    }
    if (!origin_open(error, config, source, origin))
        return false;

    const char *id = flow->client_id ? flow->client_id : source->audiences.at[0];
    *out = (struct device_grant){.client = oauth_client(origin->connection, NULL, id, secret),
                                 .timeout_ms = config->timeout * 1000};
    return true;
}

bool device_begin(struct error *error, const struct config *config, const struct source *source,
                  struct device_grant *out)
{
    struct origin origin;

    if (!open_client(error, config, source, &origin, out))
        return false;

    const struct deadline deadline = deadline_with_retry(out->timeout_ms, RETRY_429_AND_5XX);
    const json_t *discovery = origin_discover(error, &deadline, &origin);
    if (!discovery)
        return false;

    const char *url = code_endpoint(error, source, discovery);
    if (!url)
        return false;
    out->client = oauth_client(origin.connection, discovery, out->client.id, out->client.secret);
    out->token_url = oauth_endpoint(error, discovery, "token_endpoint");
    if (!out->token_url)
        return false;
    return device_ask(error, url, scopes(source), out);
}

struct bytes device_save(const struct device_grant *grant)
{
    struct frame saved = {.field = {[SAVED_TOKEN_URL] = bytes_of(grant->token_url),
                                    [SAVED_DEVICE_CODE] = bytes_of(grant->device_code),
                                    [SAVED_CODE_VERIFIER] = bytes_of(grant->code_verifier)}};

    frame_set_number(&saved, SAVED_METHOD, grant->client.method);
    frame_set_number(&saved, SAVED_INTERVAL, grant->interval_ms);
    frame_set_number(&saved, SAVED_EXPIRES, grant->expires_ms);
    return frame_bytes(&saved);
}

bool device_resume(struct error *error, const struct config *config, const struct source *source, struct bytes bytes,
                   struct device_grant *out)
{
    struct origin origin;
    struct frame saved;

    if (!frame_decode(bytes, &saved) || !saved.field[SAVED_TOKEN_URL].data || !saved.field[SAVED_DEVICE_CODE].data ||
        !saved.field[SAVED_CODE_VERIFIER].data)
        return FAIL(error, REASON_UNAVAILABLE, "no browser sign-in has been started");
    if (!open_client(error, config, source, &origin, out))
        return false;
    out->token_url = saved.field[SAVED_TOKEN_URL].data;
    out->device_code = saved.field[SAVED_DEVICE_CODE].data;
    out->code_verifier = saved.field[SAVED_CODE_VERIFIER].data;
    out->client.method = (enum auth_method)frame_number(&saved, SAVED_METHOD);
    out->interval_ms = frame_number(&saved, SAVED_INTERVAL);
    out->expires_ms = frame_number(&saved, SAVED_EXPIRES);
    return true;
}

const char *device_qr_code(const struct device_grant *grant)
{
    const struct deadline deadline = deadline_after(grant->timeout_ms);
    struct frame reply, request = {.field = {[HELPER_BODY] = bytes_of(grant->link)}};

    if (helper_call(IGNORE_ERROR, &deadline, MODE_QR, NULL, &request, &reply) != FAULT_NONE)
        return NULL;
    return reply.field[HELPER_BODY].data;
}

const char *device_wait(struct error *error, struct device_grant *grant)
{
    return json_text(device_wait_for(error, grant, DEVICE_WAIT_MS), "id_token");
}

/* Dex does not check the client for a code or a poll. It checks the client for a refresh, even of an unknown token. */
static bool knows_client(struct error *error, struct device_grant *grant)
{
    const struct deadline deadline = deadline_with_retry(grant->timeout_ms, RETRY_429_AND_5XX);
    const struct oauth_request request = {.url = grant->token_url,
                                          .fields = "grant_type=refresh_token&refresh_token=pam-k8s-oidc-check"};
    struct reply reply;

    if (!oauth_post(error, &deadline, &grant->client, &request, &reply))
        return false;
    if (!text_is(oauth_error(&reply), "invalid_client"))
        return true;
    oauth_json(error, &grant->client, &request, &reply);
    return false;
}

bool device_check(struct error *error, const struct config *config, const struct source *source)
{
    struct device_grant grant;
    const json_t *tokens = NULL;

    if (!device_begin(error, config, source, &grant))
        return false;

    enum poll_result result =
        device_poll(error, deadline_with_retry(grant.timeout_ms, RETRY_429_AND_5XX), &grant, &tokens);
    if (result != POLL_PENDING && !tokens)
        return false;
    return knows_client(error, &grant);
}

static bool is_gitlab(const json_t *discovery)
{
    const char *keys_url = json_text(discovery, "jwks_uri");

    return keys_url && text_ends(keys_url, "/oauth/discovery/keys");
}

/* What a refusal says about the device grant. */
static enum device_state state_after(const json_t *discovery, const struct reply *reply)
{
    const json_t *body = json_read_object(IGNORE_ERROR, reply->body, REASON_UNAVAILABLE, "the reply");
    const char *code = oauth_error(reply), *description = json_text(body, "error_description");

    /* Google gives the grant only to clients of the type TV. */
    if (text_is(code, "invalid_client") && text_is(description, "Invalid client type."))
        return DEVICE_OFF;
    /*
     * Keycloak also says unauthorized_client for a missing secret, but then with a 401. GitLab sends a 401 with that
     * code in any case, so its 401 means nothing.
     */
    if (text_is(code, "invalid_client") || (reply->status == 401 && !is_gitlab(discovery)))
        return DEVICE_CLIENT_REFUSED;
    if (reply->status == 404 && is_gitlab(discovery))
        return DEVICE_NOT_LISTED;
    if (text_is(code, "unauthorized_client") || text_is(code, "unsupported_grant_type"))
        return DEVICE_OFF;
    /* oidc-provider names the grant. Keycloak sends the same code while the grant is on. */
    if (text_is(code, "invalid_request") && description && strstr(description, "device_code is not allowed"))
        return DEVICE_OFF;
    return DEVICE_UNKNOWN;
}

enum device_state device_state_of_bound_client(struct error *error, const struct config *config,
                                               const struct origin *origin, const json_t *discovery)
{
    const struct source *source = origin->source;
    struct device_grant grant = {
        .client = oauth_client(origin->connection, discovery, source->bound_client_id, NULL),
        .timeout_ms = config->timeout * 1000,
    };
    const json_t *tokens = NULL;

    const char *url = code_endpoint(error, source, discovery);
    if (!url && !is_gitlab(discovery)) {
        if (json_object_get(discovery, "device_authorization_endpoint"))
            return DEVICE_UNKNOWN; /* the endpoint is listed, but cannot be used */
        return DEVICE_NOT_LISTED;
    }

    grant.token_url = oauth_endpoint(error, discovery, "token_endpoint");
    if (!grant.token_url)
        return DEVICE_UNKNOWN;
    if (!url) /* GitLab has the grant, but does not list it. */
        url = file_beside(grant.token_url, "authorize_device");
    if (!device_ask(error, url, "openid", &grant))
        return state_after(discovery, &grant.reply);

    /* Dex gives a code even while the grant is off. Only a poll shows that. */
    device_poll(error, deadline_with_retry(grant.timeout_ms, RETRY_429_AND_5XX), &grant, &tokens);
    if (state_after(discovery, &grant.reply) == DEVICE_OFF)
        return DEVICE_OFF;
    return DEVICE_ON;
}
