/* client-go's ExecCredential protocol, v1 and v1beta1: what a plugin is told, and what it answers. */
#include "common/kube/exec.h"

#include <string.h>

#include "common/util/json.h"
#include "common/util/text.h"
#include "common/util/yaml_tree.h"

/* The cluster's extension that is meant for the plugin, or NULL. */
static json_t *plugin_settings(const struct kube_cluster *cluster)
{
    const struct node *extensions = tree_get(cluster->node, "extensions");

    if (!extensions)
        return NULL;
    for (const struct node_entry *entry = extensions->first; entry; entry = entry->next) {
        const struct node *extension = tree_get(entry->value, "extension");

        if (extension && text_is(tree_text(entry->value, "name"), "client.authentication.k8s.io/exec"))
            return tree_to_json(extension);
    }
    return NULL;
}

static json_t *describe_cluster(const struct kube_cluster *cluster, const char *ca)
{
    const char *ca_data = NULL;

    if (ca)
        ca_data = base64_encode(bytes_of(xformat("%s\n", ca)));
    return json_pack("{s:O*, s:s*, s:s*, s:s*, s:s*}", "config", plugin_settings(cluster), "server", cluster->server,
                     "tls-server-name", cluster->server_name, "certificate-authority-data", ca_data, "proxy-url",
                     cluster->proxy);
}

static void set_variable(struct list *environment, const char *name, const char *value)
{
    const char *assignment = xformat("%s=%s", name, value);

    for (size_t i = 0; i < environment->count; i++) {
        if (strncmp(environment->at[i], assignment, strlen(name) + 1) == 0) {
            environment->at[i] = assignment;
            return;
        }
    }
    list_add(environment, assignment);
}

void exec_environment(const struct kube_exec *exec, const struct kube_cluster *cluster, const char *ca,
                      bool interactive, struct list *environment)
{
    json_t *cluster_info = NULL;

    if (exec->wants_cluster)
        cluster_info = describe_cluster(cluster, ca);

    const json_t *info = json_pack("{s:s, s:s, s:{s:O*, s:b}}", "kind", "ExecCredential", "apiVersion",
                                   exec->api_version, "spec", "cluster", cluster_info, "interactive", interactive);

    FOR_EACH (const struct kube_variable *variable, &exec->variables)
        set_variable(environment, variable->name, variable->value);
    set_variable(environment, "KUBERNETES_EXEC_INFO", json_show(info));
}

bool exec_read_output(struct error *error, const struct kube_exec *exec, struct bytes output, struct credential *out)
{
    const char *what = xformat("the output of the exec plugin %s", exec->command);
    const json_t *root = json_read_object(error, output, REASON_UNAVAILABLE, what);
    const json_t *status = json_object_get(root, "status"), *expiry = json_object_get(status, "expirationTimestamp");

    if (!root)
        return false;
    *out = (struct credential){.token = json_filled_text(status, "token"),
                               .certificate = json_filled_text(status, "clientCertificateData"),
                               .key = json_filled_text(status, "clientKeyData"),
                               .expires = INT64_MAX};
    if (!text_is(json_text(root, "kind"), "ExecCredential") ||
        !text_is(json_text(root, "apiVersion"), exec->api_version))
        return FAIL(error, REASON_UNAVAILABLE, "%s is not an ExecCredential of apiVersion %s", what, exec->api_version);
    if (!out->certificate != !out->key)
        return FAIL(error, REASON_UNAVAILABLE, "%s has only one of a certificate and its key", what);
    if (!out->token && !out->key)
        return FAIL(error, REASON_UNAVAILABLE, "%s has no token and no certificate in \"status\"", what);
    if (out->token && !text_is_word(out->token))
        return FAIL(error, REASON_UNAVAILABLE, "%s has a token with a space or another odd character", what);
    if (json_is_absent(expiry))
        return true;
    if (!json_is_string(expiry) || !date_parse(json_string_value(expiry), &out->expires))
        return FAIL(error, REASON_UNAVAILABLE, "%s has an expirationTimestamp that is not an RFC 3339 date", what);
    return true;
}
