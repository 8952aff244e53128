/* The input is one kubeconfig, or a list of them with a form feed between. */
#include "common/kube/exec.h"
#include "host/cluster/cluster.h"
#include "tests/fuzz/fuzz.h"

#define FILE_NAME "/fuzz/kubeconfig"

/* Whether the plugin is told exactly once what to answer, whatever `env` says. */
static bool has_exec_info(const struct list *environment, const struct kube_exec *exec)
{
    size_t count = 0;
    bool right = true;

    for (size_t i = 0; i < environment->count; i++) {
        const char *text = text_after(environment->at[i], "KUBERNETES_EXEC_INFO=");
        json_t *info = text ? json_loads(text, 0, NULL) : NULL;

        count += text != NULL;
        right &= !text || (text_is(json_text(info, "apiVersion"), exec->api_version) &&
                           !json_object_get(json_object_get(info, "spec"), "cluster") == !exec->wants_cluster);
    }
    return count == 1 && right;
}

static void try_plugin(const struct access *access)
{
    struct list environment = {0};

    exec_environment(access->exec, access->cluster, access->connection.ca, false, &environment);
    EXPECT(has_exec_info(&environment, access->exec));
}

static bool select_context(struct error *error, struct bytes input, struct kube_context *context)
{
    struct list roots = {0};

    for (struct bytes text; (text = next_piece(&input, '\f')).data;) {
        const struct node *root = tree_parse(error, FILE_NAME, text);

        if (!root)
            return false;
        list_add(&roots, root);
    }
    return kubeconfig_select(error, &roots, NULL, context);
}

bool fuzz_kubeconfig(struct error *error, struct bytes input)
{
    struct kube_context context;
    struct access access;

    if (!select_context(error, input, &context)) {
        EXPECT(failure_has_place(error, FILE_NAME));
        return false;
    }
    if (!access_for_context(error, &context, &access)) {
        EXPECT(error->reason == REASON_CONFIG);
        return false;
    }

    const struct connection *connection = &access.connection;
    const char *bearer = connection->authorization ? text_after(connection->authorization, "Bearer ") : NULL;
    EXPECT(text_after(access.server, "https://") && text_is_word(access.server) && !context.cluster->insecure);
    EXPECT(!connection->authorization || (bearer && text_is_word(bearer)));
    EXPECT(!connection->certificate == !connection->key);
    EXPECT(!access.exec == (bearer || connection->key));
    EXPECT(!connection->proxy || text_is_word(connection->proxy));
    EXPECT(!connection->ca == (!context.cluster->ca_data && !context.cluster->ca_file));
    if (access.exec)
        try_plugin(&access);
    return true;
}
