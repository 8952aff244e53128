/*
 * What a call to an API server needs: a URL, a CA and a credential. They come from the pod, or from a kubeconfig and
 * its exec plugin.
 */
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/util/file.h"
#include "common/util/safe_path.h"
#include "common/util/secret.h"
#include "common/util/text.h"
#include "common/util/yaml_schema.h"
#include "host/cache/entry.h"
#include "host/cluster/cluster.h"

#define POD_CA IN_CLUSTER_DIRECTORY "/serviceaccount/ca.crt"
#define POD_TOKEN IN_CLUSTER_DIRECTORY "/serviceaccount/token"

/* An exec plugin: its command and whole environment, and the cache entry for its output. */
struct plugin {
    const struct kube_exec *exec;
    const char *program;
    struct frame request;
    struct cache_entry entry;
};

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

static bool read_ca(struct error *error, const char *path, struct access *out)
{
    out->connection.ca = https_read_ca(error, file_open_safe, path);
    return out->connection.ca != NULL;
}

/* Inline data wins over a path, as in kubectl. */
static bool read_pem(struct error *error, const struct node *user, const char *key, const char *data, const char *path,
                     const char **out)
{
    *out = data;
    if (data || !path)
        return true;
    *out = schema_read_secret_file(error, file_open_safe, user, key, path);
    return *out != NULL;
}

static bool read_credential(struct error *error, const struct kube_user *user, struct access *out)
{
    static const char *const unsupported[] = {"auth-provider", "username", "password", "as", "as-uid", "as-groups"};
    struct connection *connection = &out->connection;
    const struct node *node = user->node;

    /* These keys are refused, not ignored. Ignoring "as", for example, would use more rights than the file intends. */
    for (size_t i = 0; i < COUNT(unsupported); i++) {
        const struct node *value = tree_get(node, unsupported[i]);

        if (value && (value->first || (value->kind == NODE_TEXT && *value->text)))
            return TREE_FAIL(error, tree_place(node, unsupported[i]),
                             "\"%s\" is not supported; use token, tokenFile, a client certificate or exec",
                             unsupported[i]);
    }
    if (!read_pem(error, node, "client-certificate", user->certificate_data, user->certificate_file,
                  &connection->certificate))
        return false;
    if (!read_pem(error, node, "client-key", user->key_data, user->key_file, &connection->key))
        return false;
    if (!connection->certificate != !connection->key)
        return TREE_FAIL(error, node, "a client certificate and its key go together; give both");
    if (user->key_data)
        list_add(&out->secret_files, node->file);
    else if (connection->key)
        list_add(&out->secret_files, user->key_file);

    out->token_file = user->token_file;
    if (user->token_file)
        return use_token(error, schema_read_secret_file(error, file_open_safe, node, "tokenFile", user->token_file),
                         user->token_file, user->token_file, out);
    if (user->token)
        return use_token(error, text_trim(user->token), node->file,
                         xformat("%s:%u", node->file, tree_place(node, "token")->line), out);
    if (connection->key)
        return true;
    out->exec = user->exec;
    if (!user->exec)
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
    if (!cluster->ca_data && cluster->ca_file && !read_ca(error, cluster->ca_file, out))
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

    if (!value || !*value)
        return NULL;
    return value;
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
    if (!out->server && host && port) {
        if (strchr(host, ':'))
            host = xformat("[%s]", host);
        out->server = xformat("https://%s:%s", host, port);
    }
    if (!out->server)
        out->server = "https://kubernetes.default.svc";
    if (!text_is_https(out->server))
        return FAIL(error, REASON_CONFIG,
                    "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT make no URL; set server");
    if (!read_ca(error, POD_CA, out))
        return false;
    return use_token(error, file_read_text(error, file_open_safe, POD_TOKEN), POD_TOKEN, POD_TOKEN, out);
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
    } else {
        if (!find_kubeconfig(error, source, &paths))
            return false;
        if (!kubeconfig_load(error, file_open_safe, &paths, source->context, &context))
            return false;
        if (!read_context(error, &context, source->server, out))
            return false;
    }
    if (source->proxy)
        out->connection.proxy = source->proxy;

    /* If the keys come from another server, caFile is for that server, and the API server keeps its own CA. */
    if (out->connection.ca && !source_uses_review(source) && !source_keys_from_api(source))
        return true;
    if (source->ca_file)
        return read_ca(error, source->ca_file, out);
    if (source->ca_data)
        out->connection.ca = source->ca_data;
    return true;
}

/* The host's own credential from an exec plugin. */

static const char *find_command(const char *command)
{
    const struct list directories = text_split(PLUGIN_PATH, ":");

    if (strchr(command, '/'))
        return command;
    FOR_EACH (const char *directory, &directories) {
        const char *path = xformat("%s/%s", directory, command);

        if (eaccess(path, X_OK) == 0)
            return path;
    }
    return NULL;
}

const char *plugin_program(struct error *error, const struct kube_exec *exec)
{
    if (exec->interactive == INTERACTIVE_ALWAYS) {
        tree_fail(error, tree_place(exec->node, "interactiveMode"),
                  "this exec plugin needs a terminal, which a login cannot give it; use another credential");
        return NULL;
    }

    const char *path = find_command(exec->command);
    if (path && safe_path_check(error, path, false) != PATH_SAFE)
        return NULL;
    if (path)
        return path;
    tree_fail(error, tree_place(exec->node, "command"),
              "the exec plugin \"%s\" is not in " PLUGIN_PATH "; install it there, or give its path", exec->command);
    if (exec->install_hint)
        error_advise(error, "%s", text_trim(exec->install_hint));
    return NULL;
}

static bool plugin_open(struct error *error, const char *directory, const struct access *access, struct plugin *plugin)
{
    const struct kube_exec *exec = access->exec;
    const struct passwd *account = getpwuid(geteuid());
    struct list arguments = {0}, environment = {0}, identity = {0};

    *plugin = (struct plugin){.exec = exec, .program = plugin_program(error, exec)};
    if (!plugin->program)
        return false;
    list_add(&arguments, plugin->program);
    list_extend(&arguments, &exec->arguments);
    if (account)
        list_add(&environment, xformat("HOME=%s", account->pw_dir));
    list_add(&environment, "PATH=" PLUGIN_PATH);
    exec_environment(exec, access->cluster, access->connection.ca, false, &environment);
    plugin->request.field[HELPER_ARGUMENTS] = bytes_pack(&arguments);
    plugin->request.field[HELPER_ENVIRONMENT] = bytes_pack(&environment);

    /* A credential that was made for one cluster, user or command is never sent for another. */
    list_add(&identity, xformat("%u %s", geteuid(), access->server));
    list_add(&identity, base64_encode(plugin->request.field[HELPER_ARGUMENTS]));
    list_add(&identity, base64_encode(plugin->request.field[HELPER_ENVIRONMENT]));
    return cache_entry_open(error, directory, "exec", &identity, 0600, &plugin->entry);
}

static bool read_cached(const struct plugin *plugin, const char *refused, struct plugin_result *result)
{
    if (!cache_entry_read(&plugin->entry, CACHE_CONTENT, &result->output, &(int64_t){0}))
        return false;
    if (text_is(result->output.data, refused))
        return false;
    if (!exec_read_output(IGNORE_ERROR, plugin->exec, result->output, &result->credential))
        return false;
    return clock_wall_ms() / 1000 < result->credential.expires;
}

static enum fault run_plugin(struct error *error, const struct deadline *deadline, struct plugin *plugin,
                             struct plugin_result *result)
{
    struct frame reply;
    enum fault fault = helper_call(error, deadline, MODE_PLUGIN, NULL, &plugin->request, &reply);

    if (fault != FAULT_NONE) {
        error_prefix(error, xformat("the exec plugin %s", plugin->program));
        error_advise(error, "run it by hand as this user, with PATH=" PLUGIN_PATH ", to see its messages");
        return fault;
    }
    result->output = reply.field[HELPER_BODY].data ? reply.field[HELPER_BODY] : bytes_of("");
    if (!exec_read_output(error, plugin->exec, result->output, &result->credential))
        return FAULT_SERVER;
    cache_entry_write(&plugin->entry, CACHE_CONTENT, result->output);
    cache_entry_remove(&plugin->entry, CACHE_BACKOFF);
    return FAULT_NONE;
}

static enum fault read_cache_or_run(struct error *error, const struct deadline *deadline, struct plugin *plugin,
                                    struct plugin_result *result)
{
    const char *refused = result->output.data;
    int64_t started = clock_steady_ms(), age_ms;
    struct bytes failure;

    for (bool has_lock = false;;) {
        result->was_cached = read_cached(plugin, refused, result);
        if (result->was_cached)
            return FAULT_NONE;
        /* Logins that waited for a run share its failure. A later login tries again. */
        if (cache_entry_read(&plugin->entry, CACHE_BACKOFF, &failure, &age_ms) &&
            age_ms < clock_steady_ms() - started) {
            error_set(error, REASON_UNAVAILABLE, "%s", failure.data);
            return FAULT_SERVER;
        }
        if (has_lock)
            break;
        has_lock = cache_entry_lock(&plugin->entry, deadline->timeout_ms);
        if (!has_lock && !cache_entry_wait(error, *deadline, &plugin->entry))
            return FAULT_HELPER;
    }
    cache_entry_remove(&plugin->entry, CACHE_CONTENT);

    bool may_store_failure = cache_entry_has_quarter_of_timeout(deadline);
    enum fault fault = run_plugin(error, deadline, plugin, result);
    if (fault == FAULT_SERVER && may_store_failure)
        cache_entry_write(&plugin->entry, CACHE_BACKOFF, bytes_of(error_message(error)));
    return fault;
}

enum fault plugin_credential(struct error *error, const struct deadline *deadline, const char *directory,
                             const struct access *access, struct plugin_result *result)
{
    struct plugin plugin;

    if (!plugin_open(error, directory, access, &plugin))
        return FAULT_CONFIG;

    enum fault fault = read_cache_or_run(error, deadline, &plugin, result);
    cache_entry_close(&plugin.entry);
    return fault;
}

void plugin_forget(const char *directory, const struct access *access)
{
    struct plugin plugin;

    if (!plugin_open(IGNORE_ERROR, directory, access, &plugin))
        return;
    cache_entry_remove(&plugin.entry, CACHE_CONTENT);
    cache_entry_close(&plugin.entry);
}
