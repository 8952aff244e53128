#include "host/cluster/access.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/util/file.h"
#include "common/util/secret.h"
#include "common/util/text.h"
#include "common/util/yaml_schema.h"

#define POD_CA IN_CLUSTER_DIRECTORY "/serviceaccount/ca.crt"
#define POD_TOKEN IN_CLUSTER_DIRECTORY "/serviceaccount/token"

/* `token` is from `file`, or is NULL if that could not be read. */
static bool use_token(struct error *error, const char *token, const char *file, const char *place, struct access *out)
{
    if (!token)
        return false;
    if (!text_is_word(token))
        return FAIL(error, REASON_CONFIG,
                    "%s: the token is empty, or has a space, a line break or another odd character", place);
    list_add(&out->secret_files, file);
    out->token = token;
    out->connection.authorization = xformat("Bearer %s", token);
    return true;
}

/* Inline data wins over a path, as in kubectl. */
static bool read_pem(struct error *error, const struct node *user, const char *key, const char *data, const char *path,
                     const char **out)
{
    *out = data || !path ? data : schema_read_secret_file(error, file_open_safe, user, key, path);
    return *out || !path;
}

static bool read_credential(struct error *error, const struct kube_user *user, struct access *out)
{
    static const char *const unsupported[] = {"auth-provider", "username", "password", "as", "as-uid", "as-groups"};
    struct connection *connection = &out->connection;
    const struct node *node = user->node;

    /* Going on without impersonation, say, would use more rights than the file means to. */
    for (size_t i = 0; i < COUNT(unsupported); i++) {
        const struct node *value = tree_get(node, unsupported[i]);

        if (value && (value->first || (value->kind == NODE_TEXT && *value->text)))
            return TREE_FAIL(error, tree_place(node, unsupported[i]),
                             "\"%s\" is not supported; use token, tokenFile, a client certificate or exec",
                             unsupported[i]);
    }
    if (!read_pem(error, node, "client-certificate", user->certificate_data, user->certificate_file,
                  &connection->certificate) ||
        !read_pem(error, node, "client-key", user->key_data, user->key_file, &connection->key))
        return false;
    if (!connection->certificate != !connection->key)
        return TREE_FAIL(error, node, "a client certificate and its key go together; give both");
    if (connection->key)
        list_add(&out->secret_files, user->key_data ? node->file : user->key_file);

    out->token_file = user->token_file;
    if (user->token_file)
        return use_token(error, schema_read_secret_file(error, file_open_safe, node, "tokenFile", user->token_file),
                         user->token_file, user->token_file, out);
    if (user->token)
        return use_token(error, text_trim(user->token), node->file,
                         xformat("%s:%u", node->file, tree_place(node, "token")->line), out);
    out->exec = connection->key ? NULL : user->exec;
    if (!connection->key && !user->exec)
        return TREE_FAIL(error, node,
                         "this user has no credential; give token, tokenFile, a client certificate or exec");
    return true;
}

static bool read_context(struct error *error, const struct kube_context *context, const char *server,
                         struct access *out)
{
    const struct kube_cluster *cluster = context->cluster;

    *out = (struct access){
        .server = server ? server : cluster->server,
        .connection = {.ca = cluster->ca_data, .proxy = cluster->proxy, .server_name = cluster->server_name},
        .origin = xformat("the context \"%s\" of %s", context->name, context->node->file),
        .cluster = cluster,
    };
    if (cluster->insecure)
        return TREE_FAIL(
            error, tree_place(cluster->node, "insecure-skip-tls-verify"),
            "insecure-skip-tls-verify would let anyone answer for the cluster; give certificate-authority instead");
    if (!out->server || !text_is_https(out->server))
        return TREE_FAIL(error, tree_place(cluster->node, "server"),
                         "server is not an https URL; write https://HOST:PORT");
    if (!cluster->ca_data && cluster->ca_file &&
        !(out->connection.ca = https_read_ca(error, file_open_safe, cluster->ca_file)))
        return false;
    if (cluster->proxy && secret_is_in_url(cluster->proxy))
        list_add(&out->secret_files, cluster->node->file);
    return read_credential(error, context->user, out);
}

bool access_for_context(struct error *error, const struct kube_context *context, struct access *out)
{
    return read_context(error, context, NULL, out);
}

/* Under sudo and su the environment is the caller's, so the module passes none of it on. */
static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);

    return value && *value ? value : NULL;
}

static bool read_pod(struct error *error, const struct source *source, struct access *out)
{
    const char *host = variable("KUBERNETES_SERVICE_HOST"), *port = variable("KUBERNETES_SERVICE_PORT");
    struct stat status;

    *out = (struct access){.server = source->server, .origin = "this pod's ServiceAccount"};
    if (stat(IN_CLUSTER_DIRECTORY, &status) != 0)
        return TREE_FAIL(error, tree_place(source->node, "inCluster"),
                         "inCluster is true, but " IN_CLUSTER_DIRECTORY
                         " does not exist; outside a pod, name a kubeconfig");
    if (!out->server && host && port)
        out->server = strchr(host, ':') ? xformat("https://[%s]:%s", host, port) : xformat("https://%s:%s", host, port);
    if (!out->server)
        out->server = "https://kubernetes.default.svc";
    if (!text_is_https(out->server))
        return FAIL(error, REASON_CONFIG,
                    "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT make no URL; set server");
    return (out->connection.ca = https_read_ca(error, file_open_safe, POD_CA)) &&
           use_token(error, file_read_text(error, file_open_safe, POD_TOKEN), POD_TOKEN, POD_TOKEN, out);
}

static bool find_kubeconfig(struct error *error, const struct source *source, struct list *paths)
{
    if (source->kubeconfig) {
        list_add(paths, source->kubeconfig);
        return true;
    }
    if (!source->context)
        return TREE_FAIL(error, source->node,
                         "the cluster \"%s\" names no kubeconfig, so it needs a context. Otherwise \"kubectl config "
                         "use-context\" would change who may log in; add kubeconfig or context",
                         source->name);
    if (variable("KUBECONFIG")) {
        *paths = text_split(variable("KUBECONFIG"), ":");
        return true;
    }

    const struct passwd *account = getpwuid(geteuid());
    if (!account)
        return TREE_FAIL(error, source->node, "the effective user has no home directory in passwd; name a kubeconfig");
    list_add(paths, xformat("%s/.kube/config", account->pw_dir));
    return true;
}

bool access_for_source(struct error *error, const struct source *source, struct access *out)
{
    struct kube_context context;
    struct list paths = {0};

    if (source_is_in_cluster(source)) {
        if (!read_pod(error, source, out))
            return false;
    } else if (!find_kubeconfig(error, source, &paths) ||
               !kubeconfig_load(error, file_open_safe, &paths, source->context, &context) ||
               !read_context(error, &context, source->server, out)) {
        return false;
    }
    if (source->proxy)
        out->connection.proxy = source->proxy;

    /* Where keys come from elsewhere, caFile is for that place, and the API server keeps its own CA. */
    bool ca_is_ours = source_uses_review(source) || source_keys_from_api(source) || !out->connection.ca;
    if (ca_is_ours && source->ca_data)
        out->connection.ca = source->ca_data;
    return !source->ca_file || !ca_is_ours ||
           (out->connection.ca = https_read_ca(error, file_open_safe, source->ca_file));
}
