/* One context of a kubeconfig, as the file writes it. */
#include "common/kube/kubeconfig.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/util/file.h"
#include "common/util/text.h"
#include "common/util/yaml_schema.h"

#define CLUSTER(member) .offset = offsetof(struct kube_cluster, member)
#define EXEC(member) .offset = offsetof(struct kube_exec, member)
#define USER(member) .offset = offsetof(struct kube_user, member)

static const struct field cluster_fields[] = {
    {"server", FIELD_TEXT, CLUSTER(server)},
    {"tls-server-name", FIELD_NAME, CLUSTER(server_name)},
    {"proxy-url", FIELD_PROXY, CLUSTER(proxy)},
    {"certificate-authority", FIELD_PATH, CLUSTER(ca_file)},
    {"certificate-authority-data", FIELD_BASE64, CLUSTER(ca_data)},
    {"insecure-skip-tls-verify", FIELD_BOOL, CLUSTER(insecure)},
    {0},
};

static const struct schema cluster_schema = {
    .what = "a cluster", .size = sizeof(struct kube_cluster), .fields = cluster_fields, .foreign = true};

static const struct field variable_fields[] = {
    {"name", FIELD_TEXT, offsetof(struct kube_variable, name), .flags = REQUIRED},
    {"value", FIELD_ANY_TEXT, offsetof(struct kube_variable, value), .fallback = ""},
    {0},
};

static const struct schema variable_schema = {
    .what = "a variable", .size = sizeof(struct kube_variable), .fields = variable_fields, .foreign = true};

static bool finish_exec(struct error *error, void *object)
{
    struct kube_exec *exec = object;
    bool may_have_arguments = strpbrk(exec->command, " =");

    if (strchr(exec->command, '/'))
        exec->command = file_beside(exec->node->file, exec->command);
    /* Later messages would repeat the command, and its arguments may hold a secret. */
    if (may_have_arguments && access(exec->command, F_OK) != 0)
        return TREE_FAIL(
            error, tree_place(exec->node, "command"),
            "exec's command is not one program that exists; list its options under args, and its variables under env");

    if (text_is(exec->api_version, "client.authentication.k8s.io/v1") ||
        text_is(exec->api_version, "client.authentication.k8s.io/v1beta1"))
        return true;
    return TREE_FAIL(error, tree_place(exec->node, "apiVersion"),
                     "exec's apiVersion \"%s\" is not supported; use client.authentication.k8s.io/v1 or v1beta1",
                     exec->api_version);
}

static const char *const interactive_modes[] = {
    [INTERACTIVE_IF_AVAILABLE] = "IfAvailable", [INTERACTIVE_NEVER] = "Never", [INTERACTIVE_ALWAYS] = "Always", NULL};

static const struct field exec_fields[] = {
    {"apiVersion", FIELD_TEXT, EXEC(api_version), .flags = REQUIRED},
    {"command", FIELD_TEXT, EXEC(command), .flags = REQUIRED},
    {"args", FIELD_ANY_TEXTS, EXEC(arguments)},
    {"env", FIELD_OBJECTS, EXEC(variables), .schema = &variable_schema},
    {"installHint", FIELD_ANY_TEXT, EXEC(install_hint)},
    {"provideClusterInfo", FIELD_BOOL, EXEC(wants_cluster)},
    {"interactiveMode", FIELD_CHOICE, EXEC(interactive), .choices = interactive_modes},
    {0},
};

static const struct schema exec_schema = {
    .what = "exec", .size = sizeof(struct kube_exec), .fields = exec_fields, .foreign = true, .finish = finish_exec};

static const struct field user_fields[] = {
    {"token", FIELD_ANY_TEXT, USER(token)},
    {"tokenFile", FIELD_PATH, USER(token_file)},
    {"client-certificate", FIELD_PATH, USER(certificate_file)},
    {"client-certificate-data", FIELD_BASE64, USER(certificate_data)},
    {"client-key", FIELD_PATH, USER(key_file)},
    {"client-key-data", FIELD_BASE64, USER(key_data)},
    {"exec", FIELD_OBJECT, USER(exec), .schema = &exec_schema},
    {0},
};

static const struct schema user_schema = {
    .what = "a user", .size = sizeof(struct kube_user), .fields = user_fields, .foreign = true};

/* In one file, finds `KINDs: [{name: NAME, KIND: ...}]`, and adds the other names to `others`. */
static bool find_in(struct error *error, const struct node *root, const char *kind, const char *name,
                    struct list *others, const struct node **found)
{
    const char *key = xformat("%ss", kind);
    const struct node *list = tree_get(root, key);

    if (!list)
        return true;
    if (!schema_expect(error, key, list, NODE_LIST))
        return false;
    for (const struct node_entry *entry = list->first; entry; entry = entry->next) {
        const char *entry_name = tree_text(entry->value, "name");

        if (!text_is(entry_name, name)) {
            list_add(others, entry_name ? entry_name : "");
            continue;
        }
        if (*found)
            return TREE_FAIL(error, entry->value, "the %s \"%s\" is defined twice; keep one", kind, name);
        *found = tree_get(entry->value, kind);
        if (!*found)
            return TREE_FAIL(error, entry->value, "the %s \"%s\" needs the key \"%s\"; add it", kind, name, kind);
    }
    return true;
}

/* `place` is the node that uses the name. An error gives its line. */
static const struct node *find(struct error *error, const struct list *roots, const char *kind, const char *name,
                               const struct node *place)
{
    const struct node *found = NULL;
    struct list others = {0};

    if (!name) {
        tree_fail(error, place, "this context names no %s; add one", kind);
        return NULL;
    }
    FOR_EACH (const struct node *root, roots) {
        if (!find_in(error, root, kind, name, &others, &found))
            return NULL;
        if (found)
            return found;
    }
    tree_fail(error, place, "there is no %s \"%s\"; %s", kind, name, schema_suggest(name, &others, "it has:"));
    return NULL;
}

bool kubeconfig_select(struct error *error, const struct list *roots, const char *name, struct kube_context *out)
{
    FOR_EACH (const struct node *root, roots) {
        if (root->kind != NODE_MAP)
            return TREE_FAIL(error, root, "this is not a kubeconfig, which is a map of clusters, users and contexts");
        if (!name || !*name)
            name = tree_text(root, "current-context");
    }
    if (!name || !*name)
        return TREE_FAIL(error, roots->at[0], "there is no current-context; name a context");

    const struct node *context = find(error, roots, "context", name, roots->at[0]);
    if (!context)
        return false;

    const struct node *cluster =
        find(error, roots, "cluster", tree_text(context, "cluster"), tree_place(context, "cluster"));
    if (!cluster)
        return false;

    const struct node *user = find(error, roots, "user", tree_text(context, "user"), tree_place(context, "user"));
    if (!user)
        return false;
    *out =
        (struct kube_context){.node = context, .name = name, .cluster = schema_read(error, &cluster_schema, cluster)};
    if (out->cluster)
        out->user = schema_read(error, &user_schema, user);
    return out->user != NULL;
}

static bool is_missing_or_empty(const char *path)
{
    struct stat status;

    if (stat(path, &status) != 0)
        return errno == ENOENT;
    return status.st_size == 0;
}

bool kubeconfig_load(struct error *error, file_opener *opener, const struct list *paths, const char *name,
                     struct kube_context *out)
{
    struct list roots = {0};

    FOR_EACH (const char *given, paths) {
        const char *path = file_absolute(error, given);

        if (!path)
            return false;
        if (paths->count > 1 && is_missing_or_empty(path))
            continue;

        const struct node *root = tree_read(error, opener, path);
        if (!root)
            return false;
        list_add(&roots, root);
    }
    if (roots.count == 0)
        return FAIL(error, REASON_CONFIG, "none of these kubeconfigs exists: %s", list_show(paths));
    return kubeconfig_select(error, &roots, name, out);
}
