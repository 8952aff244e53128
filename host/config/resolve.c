/* Checks across the entries of the config: names are unique and defined, and each token has one source. */
#include "common/nolibs/bounds.h"
#include "host/config/schema.h"

static bool index_names(struct error *error, struct config *config)
{
    config->sources_by_name = map_new();
    config->roles_by_name = map_new();
    FOR_EACH (const struct role *role, &config->roles) {
        map_put(config->roles_by_name, role->name, role);
    }
    for (size_t i = 0; i < config->sources.count; i++) {
        const struct source *source = config->sources.at[i], *other = config_source(config, source->name);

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
    for (size_t i = 0; i < names->count; i++) {
        struct list defined = {0};

        if (config_role(config, names->at[i]))
            continue;
        for (size_t j = 0; j < config->roles.count; j++)
            list_add(&defined, ((const struct role *)config->roles.at[j])->name);
        return TREE_FAIL(error, place, "the role \"%s\" is not defined under roles; %s", (const char *)names->at[i],
                         schema_suggest(names->at[i], &defined, "add it, or use one of:"));
    }
    return true;
}

/* The result is not const, because its users are noted in it while the config is being loaded. */
static struct source *find_source(struct error *error, const struct config *config, const struct node *place,
                                  const char *name)
{
    struct source *source = (struct source *)config_source(config, name);
    struct list defined = {0};

    if (source)
        return source;
    for (size_t i = 0; i < config->sources.count; i++)
        list_add(&defined, ((const struct source *)config->sources.at[i])->name);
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
    const char *unused = cluster->server ? "server" : cluster->context ? "context" : NULL;

    if (unused && !source_uses_api(cluster))
        return TREE_FAIL(error, tree_place(cluster->node, unused),
                         "%s has no use, because this cluster's keys do not come from its API server; remove it, or "
                         "set kubeconfig or inCluster: true",
                         unused);
    if (cluster->renew_token && !(cluster->kubeconfig && source_uses_api(cluster)))
        return TREE_FAIL(error, tree_place(cluster->node, "renewToken"),
                         "renewToken has no use, because this cluster is not called with a kubeconfig; remove it");
    FOR_EACH (const struct account_roles *entry, &cluster->service_account_roles) {
        if (!check_roles(error, config, entry->node, &entry->roles))
            return false;
    }
    return check_roles(error, config, tree_place(cluster->node, "defaultRoles"), &cluster->default_roles);
}

/* `routes` maps each pair of an issuer and an audience so far to its source. */
static bool add_routes(struct error *error, struct map *routes, const struct source *source)
{
    for (size_t i = 0; i < source->issuers.count; i++) {
        FOR_EACH (const char *audience, &source->all_audiences) {
            const char *route = xformat("%s\n%s", (const char *)source->issuers.at[i], audience);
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

static bool resolve_sources(struct error *error, const struct config *config)
{
    struct map *routes = map_new();
    const struct source *in_cluster = NULL;

    FOR_EACH (const struct source *source, &config->sources) {
        if (!add_routes(error, routes, source) || (source->is_cluster && !resolve_cluster(error, config, source)))
            return false;
        if (!source->is_cluster ||
            !(config->no_host ? source->in_cluster == IN_CLUSTER_TRUE : source_is_in_cluster(source)))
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
    for (size_t i = 0; i < config->bindings.count; i++)
        if (!resolve_binding(error, config, config->bindings.at[i]))
            return false;
    for (size_t i = 0; i < config->sources.count; i++) {
        const struct lease_store *leases = ((const struct source *)config->sources.at[i])->single_use.leases;

        if (leases && !resolve_leases(error, config, leases))
            return false;
    }
    FOR_EACH (const struct deny_rule *rule, &config->deny) {
        if (rule->from && !find_source(error, config, tree_place(rule->node, "from"), rule->from))
            return false;
    }
    return resolve_clients(error, config) && resolve_sources(error, config) && finish_own_accounts(error, config);
}
