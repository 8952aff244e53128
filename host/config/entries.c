/* Checks within one source, binding or role. A key that could have no effect is an error. */
#include "common/https/https.h"
#include "common/nolibs/bounds.h"
#include "common/oidc/algorithm.h"
#include "common/util/date.h"
#include "common/util/text.h"
#include "host/config/rule.h"
#include "host/config/schema.h"

enum {
    DEFAULT_MAX_LIFETIME = 24 * 60 * 60
};

static const char *const key_locations[] = {"discoveryUrl", "jwksUrl", "jwksFile"};

static bool finish_algorithms(struct error *error, struct source *source)
{
    const struct list known = algorithm_names();

    for (size_t i = 0; i < source->algorithms.count; i++)
        if (!list_has(&known, source->algorithms.at[i]))
            return TREE_FAIL(error, tree_place(source->node, "signingAlgorithms"),
                             "signingAlgorithms cannot hold \"%s\"; choose from %s",
                             (const char *)source->algorithms.at[i], list_join(&known, ", "));
    if (source->algorithms.count == 0)
        source->algorithms = known;
    return true;
}

static bool check_ca(struct error *error, const struct source *source)
{
    const struct node *place = tree_place(source->node, "caData");

    if (source->ca_data && source->ca_file)
        return TREE_FAIL(error, place, "both caFile and caData give the CA; keep one");
    if (source->ca_data && !https_is_ca(source->ca_data))
        return TREE_FAIL(error, place,
                         "caData holds no PEM certificate; write \"caData: |\" and the PEM lines below it");
    return true;
}

static bool finish_source(struct error *error, struct source *source)
{
    const char *location = NULL;

    for (size_t i = 0; i < COUNT(key_locations); i++) {
        const char *key = key_locations[i];

        if (!tree_get(source->node, key))
            continue;
        if (location)
            return TREE_FAIL(error, tree_place(source->node, key), "both %s and %s say where keys come from; keep one",
                             location, key);
        if (source_uses_review(source))
            return TREE_FAIL(error, tree_place(source->node, key),
                             "%s has no use with TokenReview; remove it, or set verify: JWKS", key);
        location = key;
    }

    const struct node *rules = tree_get(source->node, "requiredClaims");
    if (rules && rules->kind == NODE_NULL) /* as when its last rule has been commented out */
        return TREE_FAIL(error, rules, "requiredClaims is empty; add a rule, or remove the key to require none");
    if (source->issuers.count > MAX_ALIASES || source->audiences.count > MAX_AUDIENCES)
        return TREE_FAIL(error, source->node,
                         "more than the limit of %d issuerAliases or %d audiences; use several sources", MAX_ALIASES,
                         MAX_AUDIENCES);

    if (!tree_get(source->node, "maxLifetime"))
        source->max_lifetime = source_uses_review(source) ? 0 : DEFAULT_MAX_LIFETIME;
    else if (source->max_lifetime == 0)
        return TREE_FAIL(error, tree_place(source->node, "maxLifetime"), "maxLifetime is zero; give a longer time");
    list_add(&source->issuers, source->issuer_url);
    return check_ca(error, source) && finish_algorithms(error, source);
}

static bool finish_prefixes(struct error *error, struct source *source)
{
    const char *prefix = source->username_prefix;

    if (text_is(prefix, ""))
        return TREE_FAIL(error, tree_place(source->node, "usernamePrefix"),
                         "usernamePrefix is empty, which Kubernetes reads in two ways; write \"-\" for no prefix, or "
                         "remove the key for the default");
    if (prefix && text_has_control(prefix))
        return TREE_FAIL(error, tree_place(source->node, "usernamePrefix"),
                         "usernamePrefix holds a line break or another control character; remove it");
    if (text_is(prefix, "-") || (!prefix && source_uses_email(source)))
        source->username_prefix = "";
    else if (!prefix)
        source->username_prefix = xformat("%s#", source->issuer_url);
    return true;
}

bool finish_issuer(struct error *error, void *object)
{
    struct source *source = object;

    if (!finish_clients(error, source))
        return false;
    if (!tree_get(source->node, "authorizedParties"))
        source->authorized_parties = source->audiences;
    if (!rule_check_name(error, tree_place(source->node, "usernameClaim"), source->username_claim))
        return false;
    if (source->groups_claim && !rule_check_name(error, tree_place(source->node, "groupsClaim"), source->groups_claim))
        return false;
    return finish_prefixes(error, source) && finish_source(error, source);
}

bool finish_cluster(struct error *error, void *object)
{
    struct source *source = object;
    const char *clash = source->kubeconfig ? "kubeconfig" : source->context ? "context" : NULL;

    source->is_cluster = true;
    if (source->in_cluster == IN_CLUSTER_TRUE && clash)
        return TREE_FAIL(error, tree_place(source->node, clash), "%s has no use with inCluster: true; remove one",
                         clash);
    return finish_source(error, source);
}

bool finish_binding(struct error *error, void *object)
{
    struct binding *binding = object;
    const struct node *node = binding->node;

    binding->names_members = tree_get(node, "users") || tree_get(node, "groups");
    if (tree_get(node, "claims") && binding->claims.count == 0)
        return TREE_FAIL(error, tree_place(node, "claims"),
                         "claims is empty; add a rule, or write everyone: true to mean no condition");
    if (binding->everyone && binding->names_members)
        return TREE_FAIL(error, tree_place(node, "everyone"), "everyone: true contradicts users and groups; keep one");
    if (!binding->everyone && !binding->names_members && binding->claims.count == 0 && !binding->rbac)
        return TREE_FAIL(error, node, "a binding needs a condition; add users, groups, claims, rbac or everyone: true");
    if (binding->until && !date_parse(binding->until, &binding->until_seconds))
        return TREE_FAIL(error, tree_place(node, "until"),
                         "until is not a date with a time and a zone; write it as 2030-01-31T14:00:00Z");
    return true;
}

bool finish_role(struct error *error, void *object)
{
    const struct role *role = object;

    if (tree_get(role->node, "maxSession") && role->max_session == 0)
        return TREE_FAIL(error, tree_place(role->node, "maxSession"),
                         "maxSession is zero; give a longer time, or remove the key for no limit");
    return true;
}
