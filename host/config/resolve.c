/* Checks across the entries of the config: names are unique and defined, and each token has one source. */
#include "common/nolibs/bounds.h"
#include "host/config/schema.h"

static bool index_names(struct error *error, struct config *config)
{
    config->sources_by_name = map_new();
    config->roles_by_name = map_new();
    FOR_EACH (const struct role *role, &config->roles)
        map_put(config->roles_by_name, role->name, role);
    FOR_EACH (const struct source *source, &config->sources) {
        const struct source *other = config_source(config, source->name);

        if (other)
            return TREE_FAIL(error, tree_place(source->node, "name"),
                             "the name \"%s\" is repeated, also at %s; rename one", source->name,
                             tree_where(tree_place(other->node, "name")));
        map_put(config->sources_by_name, source->name, source);
    }
    return true;
}

static bool check_roles(struct error *error, const struct config *config, const struct node *place,
                        const struct list *names)
{
    FOR_EACH (const char *name, names) {
        struct list defined = {0};

        if (config_role(config, name))
            continue;
        FOR_EACH (const struct role *role, &config->roles)
            list_add(&defined, role->name);
        return TREE_FAIL(error, place, "the role \"%s\" is not defined under roles; %s", name,
                         schema_suggest(name, &defined, "add it, or use one of:"));
    }
    return true;
}

/* The result is not const, because callers set answers_rbac and keeps_leases in it. */
static struct source *find_source(struct error *error, const struct config *config, const struct node *place,
                                  const char *name)
{
    struct source *source = (struct source *)config_source(config, name);
    struct list defined = {0};

    if (source)
        return source;
    FOR_EACH (const struct source *other, &config->sources)
        list_add(&defined, other->name);
    tree_fail(error, place, "the source \"%s\" is not defined under issuers or clusters; %s", name,
              schema_suggest(name, &defined, "add it, or use one of:"));
    return NULL;
}

/* The cluster that `rbac` or `singleUse` names. */
static struct source *find_cluster(struct error *error, const struct config *config, const char *key,
                                   const struct node *map)
{
    const struct node *place = tree_place(map, "cluster");
    struct source *cluster = find_source(error, config, place, tree_text(map, "cluster"));

    if (!cluster || cluster->is_cluster)
        return cluster;
    tree_fail(error, place, "%s names the issuer \"%s\"; name a cluster", key, cluster->name);
    return NULL;
}

static bool resolve_leases(struct error *error, const struct config *config, const struct lease_store *leases)
{
    struct source *cluster = find_cluster(error, config, "singleUse", leases->node);

    if (!cluster)
        return false;
    if (!text_only(leases->namespace, KUBE_NAME_BYTES) || strchr(leases->namespace, '.'))
        return TREE_FAIL(error, tree_place(leases->node, "namespace"),
                         "singleUse names no valid namespace; use only a to z, digits and \"-\"");
    cluster->keeps_leases = true;
    return true;
}

static bool resolve_rbac(struct error *error, const struct config *config, const struct source *from,
                         const struct rbac *rbac)
{
    const struct node *place = tree_place(rbac->node, "cluster");
    struct source *cluster = find_cluster(error, config, "rbac", rbac->node);

    if (!cluster)
        return false;
    /* system:serviceaccount:NS:NAME is someone else in each cluster. */
    if (from->is_cluster && from != cluster)
        return TREE_FAIL(error, place, "a binding from the cluster \"%s\" may ask only that cluster; write cluster: %s",
                         from->name, from->name);
    cluster->answers_rbac = true;
    return true;
}

static bool resolve_binding(struct error *error, const struct config *config, const struct binding *binding)
{
    const struct source *from = find_source(error, config, tree_place(binding->node, "from"), binding->from);

    if (!from || !check_roles(error, config, tree_place(binding->node, "roles"), &binding->roles))
        return false;
    if (binding->rbac && !resolve_rbac(error, config, from, binding->rbac))
        return false;
    return shared_issuer_check(error, from, binding);
}

static bool resolve_cluster(struct error *error, const struct config *config, const struct source *cluster)
{
    const char *key = cluster->server ? "server" : "context";

    if ((cluster->server || cluster->context) && !source_uses_api(cluster))
        return TREE_FAIL(error, tree_place(cluster->node, key),
                         "%s has no use, because this cluster's keys do not come from its API server; remove it, or "
                         "set kubeconfig or inCluster: true",
                         key);
    if (cluster->renew_token && !(cluster->kubeconfig && source_uses_api(cluster)))
        return TREE_FAIL(error, tree_place(cluster->node, "renewToken"),
                         "renewToken has no use, because this cluster is not called with a kubeconfig; remove it");
    FOR_EACH (const struct account_roles *entry, &cluster->service_account_roles)
        if (!check_roles(error, config, entry->node, &entry->roles))
            return false;
    return check_roles(error, config, tree_place(cluster->node, "defaultRoles"), &cluster->default_roles);
}

/* `routes` maps each pair of an issuer and an audience so far to its source. */
static bool add_routes(struct error *error, struct map *routes, const struct source *source)
{
    FOR_EACH (const char *issuer, &source->issuers) {
        FOR_EACH (const char *audience, &source->all_audiences) {
            const char *route = xformat("%s\n%s", issuer, audience);
            const struct source *other = map_get(routes, route);

            if (other && other != source)
                return TREE_FAIL(error, source->node,
                                 "the sources \"%s\" and \"%s\" share an issuer and the audience \"%s\", so a token "
                                 "would fit both; give each its own audience. The first is at %s",
                                 other->name, source->name, audience, tree_where(other->node));
            map_put(routes, route, source);
        }
    }
    return true;
}

static bool uses_pod_credential(const struct config *config, const struct source *cluster)
{
    if (config->no_host) /* Under `inCluster: auto`, this host's files say nothing about the other hosts. */
        return cluster->in_cluster == IN_CLUSTER_TRUE;
    return source_is_in_cluster(cluster);
}

static bool resolve_sources(struct error *error, const struct config *config)
{
    struct map *routes = map_new();
    const struct source *in_cluster = NULL;

    FOR_EACH (const struct source *source, &config->sources) {
        if (!add_routes(error, routes, source))
            return false;
        if (!source->is_cluster)
            continue;
        if (!resolve_cluster(error, config, source))
            return false;
        if (!uses_pod_credential(config, source))
            continue;
        if (in_cluster)
            return TREE_FAIL(error, source->node,
                             "both \"%s\" and \"%s\" would use this pod's in-cluster credential; name a kubeconfig for "
                             "the other cluster. The first is at %s",
                             in_cluster->name, source->name, tree_where(in_cluster->node));
        in_cluster = source;
    }
    return true;
}

static void note_shared_groups(const struct config *config)
{
    struct map *issuers_by_group = map_new();

    FOR_EACH (const struct source *source, &config->sources) {
        struct own_account *own = (struct own_account *)source->own_account;

        if (!own || source->is_cluster)
            continue;
        own->earlier_issuer = map_get(issuers_by_group, own->member_of);
        if (!own->earlier_issuer)
            map_put(issuers_by_group, own->member_of, source->name);
    }
}

/* sshd needs the account's uid and group before it has the token, which would say whose they are. */
static bool finish_own_accounts(struct error *error, const struct config *config)
{
    const struct source *first = NULL;

    note_shared_groups(config);
    FOR_EACH (const struct source *source, &config->sources) {
        if (!source->own_account || !source->own_account->create)
            continue;
        if (first)
            return TREE_FAIL(
                error, tree_place(source->own_account->node, "create"),
                "only one source may have create, and \"%s\" has it too, at %s; remove it from one of them",
                first->name, tree_where(first->own_account->node));
        first = source;
    }
    return true;
}

bool finish_config(struct error *error, struct config *config)
{
    if (!tree_get(config->node, "timeout"))
        config->timeout = DEFAULT_TIMEOUT_SECONDS;
    if (config->timeout == 0 || config->timeout > MAX_TIMEOUT_SECONDS)
        return TREE_FAIL(error, tree_place(config->node, "timeout"), "timeout is out of range; use 1s to %ds",
                         MAX_TIMEOUT_SECONDS);
    if (config->sources.count > MAX_SOURCES)
        return TREE_FAIL(error, config->node, "more than the limit of %d issuers and clusters", MAX_SOURCES);
    if (!index_names(error, config))
        return false;
    FOR_EACH (const struct binding *binding, &config->bindings)
        if (!resolve_binding(error, config, binding))
            return false;
    FOR_EACH (const struct source *source, &config->sources) {
        const struct lease_store *leases = source->single_use.leases;

        if (leases && !resolve_leases(error, config, leases))
            return false;
    }
    FOR_EACH (const struct deny_rule *rule, &config->deny)
        if (rule->from && !find_source(error, config, tree_place(rule->node, "from"), rule->from))
            return false;
    if (!resolve_clients(error, config) || !resolve_sources(error, config))
        return false;
    return finish_own_accounts(error, config);
}
