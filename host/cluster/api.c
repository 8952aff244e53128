#include "host/cluster/api.h"

#include "common/util/text.h"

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

    connection->authorization = credential->token ? xformat("Bearer %s", credential->token) : NULL;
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
    out->access.connection.kept = &held.helper;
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
    if (api->access.connection.kept)
        held.plugin = api->plugin;
    use_plugin_credential(api);
    return true;
}

static bool send_with_plugin(struct error *error, const struct deadline *deadline, struct api *api,
                             const struct request *request)
{
    const struct connection *connection = &api->access.connection;

    if ((!api->plugin.output.data && !ask_plugin(error, deadline, api)) ||
        !https_send(error, deadline, connection, request, &api->reply))
        return false;
    /* A cached credential may have been withdrawn since; a new one deserves a try. */
    if (api->reply.status == 401 && api->plugin.was_cached &&
        !(ask_plugin(error, deadline, api) && https_send(error, deadline, connection, request, &api->reply)))
        return false;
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
    if (reply->status == 403)
        error_advise(error, "bind the ClusterRole %s to the user of %s",
                     request->content_type ? "system:auth-delegator" : "system:service-account-issuer-discovery",
                     api->access.origin);
    return body;
}

static const json_t *call(struct error *error, const struct deadline *deadline, struct api *api,
                          const struct request *request)
{
    api->reply = (struct reply){0};

    bool answered = api->access.exec ? send_with_plugin(error, deadline, api, request)
                                     : https_send(error, deadline, &api->access.connection, request, &api->reply);
    return answered ? read_reply(error, api, request, &api->reply) : NULL;
}

const json_t *api_get(struct error *error, const struct deadline *deadline, struct api *api, const char *path)
{
    return call(error, deadline, api, &(struct request){.url = text_url_join(api->access.server, path)});
}

const json_t *api_delete(struct error *error, const struct deadline *deadline, struct api *api, const char *path)
{
    return call(error, deadline, api, &(struct request){text_url_join(api->access.server, path), .method = "DELETE"});
}

const json_t *api_post(struct error *error, const struct deadline *deadline, struct api *api, const char *path,
                       const char *body, const char *secret)
{
    return call(error, deadline, api,
                &(struct request){text_url_join(api->access.server, path), CONTENT_JSON, body, secret});
}

const struct reply *api_post_all(struct error *error, const struct deadline *deadline, struct api *api,
                                 const char *path, const struct list *bodies)
{
    return https_post_all(error, deadline, &api->access.connection, text_url_join(api->access.server, path), bodies);
}

const json_t *api_read_reply(struct error *error, const struct api *api, const char *path, const struct reply *reply)
{
    return read_reply(error, api, &(struct request){text_url_join(api->access.server, path), CONTENT_JSON}, reply);
}
