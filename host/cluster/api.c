/* Calls to a cluster's API server with the host's own credential, and the format of the two reviews. */
#include "common/util/text.h"
#include "host/cluster/cluster.h"

static struct hold {
    const struct source *cluster;
    struct subprocess helper;
    struct plugin_result plugin;
} held;

void api_hold(const struct source *cluster)
{
    held.cluster = cluster;
}

void api_release(void)
{
    subprocess_end(&held.helper);
    held = (struct hold){0};
}

static void use_plugin_credential(struct api *api)
{
    const struct credential *credential = &api->plugin.credential;
    struct connection *connection = &api->access.connection;

    connection->authorization = NULL;
    if (credential->token)
        connection->authorization = xformat("Bearer %s", credential->token);
    connection->certificate = credential->certificate;
    connection->key = credential->key;
}

bool api_open(struct error *error, const struct config *config, const struct source *source, struct api *out)
{
    *out = (struct api){.cache_directory = config->cache->directory};
    if (!access_for_source(error, source, &out->access))
        return false;
    if (source != held.cluster)
        return true;
    out->access.connection.persistent = &held.helper;
    if (out->access.exec && held.plugin.output.data) {
        out->plugin = held.plugin;
        use_plugin_credential(out);
    }
    return true;
}

static bool ask_plugin(struct error *error, const struct deadline *deadline, struct api *api)
{
    api->reply.fault = plugin_credential(error, deadline, api->cache_directory, &api->access, &api->plugin);
    if (api->reply.fault != FAULT_NONE) {
        api->plugin = (struct plugin_result){0};
        return false;
    }
    if (api->access.connection.persistent)
        held.plugin = api->plugin;
    use_plugin_credential(api);
    return true;
}

static bool send_with_plugin(struct error *error, const struct deadline *deadline, struct api *api,
                             const struct request *request)
{
    const struct connection *connection = &api->access.connection;

    if (!api->plugin.output.data && !ask_plugin(error, deadline, api))
        return false;
    if (!https_send(error, deadline, connection, request, &api->reply))
        return false;
    /* The cluster may have revoked a cached credential. Try once more with a new credential. */
    if (api->reply.status == 401 && api->plugin.was_cached) {
        if (!ask_plugin(error, deadline, api))
            return false;
        if (!https_send(error, deadline, connection, request, &api->reply))
            return false;
    }
    if (api->reply.status == 401)
        plugin_forget(api->cache_directory, &api->access);
    return true;
}

static const json_t *read_reply(struct error *error, const struct api *api, const struct request *request,
                                const struct reply *reply)
{
    const json_t *body = https_json(error, request->url, reply);

    if (reply->status == 401)
        error_advise(error, "the cluster refuses this host's own credential, so renew %s", api->access.origin);
    if (reply->status == 403) {
        const char *role = "system:service-account-issuer-discovery";

        if (request->content_type)
            role = "system:auth-delegator";
        error_advise(error, "bind the ClusterRole %s to the user of %s", role, api->access.origin);
    }
    return body;
}

static const json_t *call(struct error *error, const struct deadline *deadline, struct api *api,
                          const struct request *request)
{
    bool answered;

    api->reply = (struct reply){0};
    if (api->access.exec)
        answered = send_with_plugin(error, deadline, api, request);
    else
        answered = https_send(error, deadline, &api->access.connection, request, &api->reply);
    if (!answered)
        return NULL;
    return read_reply(error, api, request, &api->reply);
}

const json_t *api_get(struct error *error, const struct deadline *deadline, struct api *api, const char *path)
{
    return call(error, deadline, api, &(struct request){.url = text_url_join(api->access.server, path)});
}

const json_t *api_delete(struct error *error, const struct deadline *deadline, struct api *api, const char *path)
{
    return call(error, deadline, api,
                &(struct request){.url = text_url_join(api->access.server, path), .method = "DELETE"});
}

const json_t *api_post(struct error *error, const struct deadline *deadline, struct api *api, const char *path,
                       const char *body, const char *secret)
{
    return call(error, deadline, api,
                &(struct request){.url = text_url_join(api->access.server, path),
                                  .content_type = CONTENT_JSON,
                                  .body = body,
                                  .secret = secret});
}

const struct reply *api_post_all(struct error *error, const struct deadline *deadline, struct api *api,
                                 const char *path, const struct list *bodies)
{
    return https_post_all(error, deadline, &api->access.connection, text_url_join(api->access.server, path), bodies);
}

const json_t *api_read_reply(struct error *error, const struct api *api, const char *path, const struct reply *reply)
{
    return read_reply(error, api,
                      &(struct request){.url = text_url_join(api->access.server, path), .content_type = CONTENT_JSON},
                      reply);
}

/* TokenReview and SubjectAccessReview */

const json_t *review_token(struct error *error, const struct deadline *deadline, struct api *api, const char *token,
                           const struct list *audiences)
{
    /* The token has not verified, so it is pasted in and not given to jansson. */
    const char *body = xformat("{\"apiVersion\":\"authentication.k8s.io/v1\",\"kind\":\"TokenReview\","
                               "\"spec\":{\"token\":\"%s\",\"audiences\":%s}}",
                               token, json_show(json_from_list(audiences)));

    return api_post(error, deadline, api, "/apis/authentication.k8s.io/v1/tokenreviews", body, token);
}

static const json_t *read_status(struct error *error, const json_t *reply, const char *kind)
{
    const json_t *status = json_object_get(reply, "status"), *actual = json_object_get(reply, "kind");

    if (json_is_object(status) && (!actual || text_is(json_string_value(actual), kind)))
        return status;
    error_set(error, REASON_UNAVAILABLE, "the cluster's reply is not a %s with a status", kind);
    return NULL;
}

bool review_vouches(struct error *error, const json_t *reply, const char *username, const struct list *audiences,
                    struct list *groups)
{
    const json_t *status = read_status(error, reply, "TokenReview"), *user = json_object_get(status, "user");
    const json_t *user_groups = json_object_get(user, "groups");
    const char *complaint = json_text(status, "error");
    struct list confirmed = {0};

    if (!status)
        return false;
    if (!json_is_true(json_object_get(status, "authenticated")) || (complaint && *complaint)) {
        error_set(error, REASON_REJECTED_BY_CLUSTER, "the cluster refuses the token: %.300s",
                  complaint ? complaint : "no reason given");
        return ADVISE(error, "check that this cluster issued it, and that its ServiceAccount and pod still exist");
    }

    /* `authenticated` is not enough: the server says it of anonymous users, and of its other kinds of token. */
    if (!json_to_list(json_object_get(status, "audiences"), &confirmed) || !list_shared(&confirmed, audiences)) {
        error_set(error, REASON_REJECTED_BY_CLUSTER, "the cluster does not confirm the token's audience");
        error_compare(error, list_show(audiences), json_show(json_object_get(status, "audiences")));
        return false;
    }
    if (!text_is(json_text(user, "username"), username)) {
        error_set(error, REASON_REJECTED_BY_CLUSTER,
                  "the cluster takes the token for another username than its \"sub\"");
        error_compare(error, xformat("\"%s\"", username), json_show(json_object_get(user, "username")));
        return false;
    }
    if (!json_is_absent(user_groups) && !json_to_list(user_groups, groups))
        return FAIL(error, REASON_UNAVAILABLE, "the groups in the cluster's reply are not strings");
    return true;
}

const char *review_access_body(const char *username, const struct list *groups, const char *role, const char *namespace)
{
    return json_show(json_pack("{s:s, s:s, s:{s:s, s:o, s:{s:s, s:s, s:s, s:s, s:s}}}", "apiVersion",
                               "authorization.k8s.io/v1", "kind", "SubjectAccessReview", "spec", "user", username,
                               "groups", json_from_list(groups), "resourceAttributes", "group", RBAC_GROUP, "resource",
                               RBAC_RESOURCE, "verb", RBAC_VERB, "name", role, "namespace",
                               namespace ? namespace : ""));
}

bool review_allows(struct error *error, const json_t *reply, bool *allowed)
{
    const json_t *status = read_status(error, reply, "SubjectAccessReview");
    const json_t *answer = json_object_get(status, "allowed");
    const char *complaint = json_text(status, "evaluationError");

    *allowed = json_is_true(answer) && !json_is_true(json_object_get(status, "denied"));
    if (!status)
        return false;
    /* One of the cluster's authorizers failed, and it might have said yes. */
    if (!*allowed && complaint && *complaint)
        return FAIL(error, REASON_UNAVAILABLE, "the cluster could not evaluate the SubjectAccessReview: %.300s",
                    complaint);
    if (!json_is_boolean(answer))
        return FAIL(error, REASON_UNAVAILABLE, "the cluster's SubjectAccessReview says neither yes nor no");
    return true;
}
