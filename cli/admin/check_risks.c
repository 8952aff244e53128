/* The warnings of `check` about what is legal but risky, or has no effect. */
#include <grp.h>

#include "cli/admin/check.h"
#include "common/nolibs/clock.h"
#include "common/util/text.h"
#include "host/config/config.h"

struct risks {
    const struct config *config;
    struct list *warnings;
    struct map *first_roles; /* from an account to the first role that lists it */
};

/* Whether another host could replay the tokens that this host receives from an issuer */

/* The members of a key that is a list or one value, as they are in the file: with ${hostname}. */
static struct list as_written(const struct source *source, const char *key)
{
    const struct node *node = tree_get(source->node, key);
    struct list texts = {0};

    if (!node)
        return texts;
    if (node->text)
        list_add(&texts, node->text);
    for (const struct node_entry *entry = node->first; entry; entry = entry->next)
        list_add(&texts, entry->value->text);
    return texts;
}

/* Those members that are the same on every host with this config. */
static struct list fixed_members(const struct source *source, const char *key)
{
    const struct list all = as_written(source, key);
    struct list fixed = {0};

    FOR_EACH (const char *member, &all)
        if (!strstr(member, HOSTNAME_VARIABLE) && !text_is(member, ADDRESS_AUDIENCE))
            list_add(&fixed, member);
    return fixed;
}

void check_shared_names(const struct config *config, struct list *warnings)
{
    FOR_EACH (const struct source *source, &config->sources) {
        const struct list fixed = fixed_members(source, "boundTo");

        if (config->no_host && fixed.count)
            check_warn(warnings, tree_place(source->node, "boundTo"),
                       "all hosts with this config would share %s in boundTo, and could replay each other's tokens; "
                       "use " HOSTNAME_VARIABLE,
                       list_show(&fixed));
    }
}

/* On a host, a fixed name is that host's own. Under --no-host, the config is meant for many. */
static bool shares_names(const struct config *config, const struct source *issuer)
{
    return config->no_host && fixed_members(issuer, "boundTo").count;
}

static void print_issuer(const struct config *config, const struct source *issuer)
{
    const struct list shared = fixed_members(issuer, "clientId");

    cli_print(stdout, "tokens from %s", issuer->name);
    if (issuer->bound_client_id) {
        const char *replay = "a host with other names cannot replay them";

        if (shares_names(config, issuer))
            replay = "another host with this config could replay them";
        cli_print(stdout, "    for \"%s\": bound to %s; %s", issuer->bound_client_id,
                  list_join(&issuer->bound_to, ", "), replay);
    }
    if (shared.count)
        cli_print(stdout, "    for %s: not bound; another host with the same clientId could replay them",
                  list_show(&shared));
    FOR_EACH (const char *audience, &issuer->audiences)
        if (!list_has(&shared, audience))
            cli_print(stdout, "    for \"%s\": this host's own audience; a host with another name cannot replay them",
                      audience);
}

void check_print_replay(const struct config *config)
{
    bool has_issuer = false;

    FOR_EACH (const struct source *source, &config->sources) {
        if (source->is_cluster)
            continue;
        print_issuer(config, source);
        has_issuer = true;
    }
    if (has_issuer)
        putchar('\n');
}

json_t *check_replay_as_json(const struct config *config)
{
    json_t *issuers = json_array();

    FOR_EACH (const struct source *source, &config->sources) {
        if (source->is_cluster)
            continue;

        json_t *issuer = json_object();
        json_set_text(issuer, "source", source->name);
        json_object_set_new(issuer, "clientId", json_from_list(&source->audiences));
        json_set_text(issuer, "boundClientId", source->bound_client_id);
        json_object_set_new(issuer, "boundTo", json_from_list(&source->bound_to));
        json_object_set_new(issuer, "replayable",
                            json_boolean(shares_names(config, source) || fixed_members(source, "clientId").count));
        json_array_append_new(issuers, issuer);
    }
    return issuers;
}

/* Sources, bindings and roles */

static void check_group(const struct risks *risks, const struct node *place, const char *name)
{
    if (!risks->config->no_host && !getgrnam(name))
        check_warn(risks->warnings, place, "the group \"%s\" does not exist on this host; create it", name);
}

static void check_account(const struct risks *risks, const struct role *role, const char *account)
{
    if (text_is(account, "*")) {
        check_warn(risks->warnings, role->node, "accounts are exact names, so \"*\" is not a wildcard");
        return;
    }
    if (risks->config->no_host)
        return;
    FOR_EACH (const char *service, &role->services) {
        const char *warning = cli_missing_account(service, account);

        if (warning) {
            check_warn(risks->warnings, role->node, "%s", warning);
            return;
        }
    }
}

/* What distributions give kube-apiserver's --api-audiences, beside its issuer. */
static bool is_api_audience(const char *audience)
{
    static const void *known[] = {"https://kubernetes.default.svc",
                                  "https://kubernetes.default.svc.cluster.local",
                                  "kubernetes.default.svc",
                                  "kubernetes",
                                  "api",
                                  "k3s",
                                  "rke2"};

    return list_has(&(struct list){.at = known, .count = COUNT(known)}, audience);
}

static void check_cluster(const struct risks *risks, const struct source *cluster)
{
    const struct node *node = cluster->node;

    FOR_EACH (const char *audience, &cluster->audiences)
        if (list_has(&cluster->issuers, audience) || is_api_audience(audience))
            check_warn(
                risks->warnings, tree_place(node, "audiences"),
                "the API server also takes the audience \"%s\". So every pod's default token is accepted here. This "
                "host could also use the tokens that it receives to call the cluster; choose an audience that only "
                "this host uses",
                audience);
    FOR_EACH (const struct account_roles *entry, &cluster->service_account_roles)
        if (*entry->pattern == '*' && entry->roles.count)
            check_warn(risks->warnings, entry->node,
                       "the wildcard \"%s\" gives %s to whoever can create a ServiceAccount in any namespace",
                       entry->pattern, list_show(&entry->roles));
    if (cluster->default_roles.count)
        check_warn(risks->warnings, tree_place(node, "defaultRoles"),
                   "defaultRoles gives %s to whoever can run a pod in \"%s\"", list_show(&cluster->default_roles),
                   cluster->name);
}

static bool has_email_rule(const struct list *rules)
{
    FOR_EACH (const struct rule *rule, rules)
        if (rule_names_email(rule->claim))
            return true;
    return false;
}

static bool reads_email(const struct config *config, const struct source *issuer)
{
    FOR_EACH (const struct binding *binding, &config->bindings)
        if (text_is(binding->from, issuer->name) && has_email_rule(&binding->claims))
            return true;
    return source_uses_email(issuer) || rule_names_email(issuer->groups_claim) ||
           has_email_rule(&issuer->required_claims);
}

static void check_issuer(const struct risks *risks, const struct source *issuer)
{
    if (issuer->authorized_parties.count && !issuer->audiences.count)
        check_warn(risks->warnings, tree_place(issuer->node, "authorizedParties"),
                   "authorizedParties does nothing without clientId");
    else if (list_has(&issuer->authorized_parties, "*"))
        check_warn(
            risks->warnings, tree_place(issuer->node, "authorizedParties"),
            "the wildcard in authorizedParties accepts tokens that were issued to any application with this audience. "
            "Such an application can log in here as any of its users");
    if (*issuer->groups_prefix && !issuer->groups_claim)
        check_warn(risks->warnings, tree_place(issuer->node, "groupsPrefix"),
                   "groupsPrefix does nothing without groupsClaim");
    if (issuer->assume_email_verified && !reads_email(risks->config, issuer))
        check_warn(risks->warnings, tree_place(issuer->node, "assumeEmailVerified"),
                   "assumeEmailVerified does nothing, since no rule or username comes from the claim email");
}

static void check_connection(const struct risks *risks, const struct source *source)
{
    static const char *const keys[] = {"caFile", "caData", "proxy"};
    bool connects = !source->jwks_file || source->device_flow || source->bound_client_id || source_uses_api(source);

    for (size_t i = 0; i < COUNT(keys) && !connects; i++)
        if (tree_get(source->node, keys[i]))
            check_warn(risks->warnings, tree_place(source->node, keys[i]),
                       "%s does nothing, since \"%s\" makes no request", keys[i], source->name);
    if (source->kubeconfig && !source_uses_api(source))
        check_warn(risks->warnings, tree_place(source->node, "kubeconfig"),
                   "kubeconfig does nothing, since the keys of \"%s\" come from elsewhere and no binding asks its RBAC",
                   source->name);
}

static void check_prefix(const struct risks *risks, const struct binding *binding, const char *key,
                         const struct list *names, const char *prefix)
{
    FOR_EACH (const char *name, names)
        if (!text_after(name, prefix))
            check_warn(risks->warnings, tree_place(binding->node, key),
                       "\"%s\" in %s matches no one, since it lacks the prefix \"%s\"", name, key, prefix);
}

static void check_case(const struct risks *risks, const struct source *from, const struct binding *binding)
{
    if (!from->lowercase_username)
        return;
    FOR_EACH (const char *user, &binding->users) {
        const char *name = text_after(user, from->username_prefix);

        if (name && strpbrk(name, UPPER))
            check_warn(risks->warnings, tree_place(binding->node, "users"),
                       "\"%s\" in users matches no one, since \"%s\" has lowercaseUsername; write it in lower case",
                       user, from->name);
    }
}

static void check_binding(const struct risks *risks, const struct binding *binding)
{
    const struct source *from = config_source(risks->config, binding->from);
    const char *roles = list_show(&binding->roles);

    if (binding_has_expired(binding, clock_wall_ms() / 1000)) {
        check_warn(risks->warnings, binding->node, "this binding of %s expired at %s, and gives nothing; remove it",
                   roles, binding->until);
        return;
    }
    check_prefix(risks, binding, "users", &binding->users, username_prefix_of(from));
    check_prefix(risks, binding, "groups", &binding->groups, groups_prefix_of(from));
    check_case(risks, from, binding);
    if (binding->groups.count && !from->is_cluster && !from->groups_claim)
        check_warn(risks->warnings, binding->node, "groups matches no one, since \"%s\" has no groupsClaim",
                   from->name);
    if (binding->everyone && !binding->rbac && !binding->claims.count && !from->required_claims.count)
        check_warn(risks->warnings, binding->node, "everyone who can get a token from \"%s\" holds %s", from->name,
                   roles);
    if (binding->rbac)
        check_warn(
            risks->warnings, binding->node,
            "the cluster administrators of \"%s\" hold every role in this binding: %s. They can also grant these "
            "roles to anyone who matches the binding",
            binding->rbac->cluster, roles);
    if (binding->rbac && !from->is_cluster &&
        (!*from->username_prefix || (from->groups_claim && !*from->groups_prefix)))
        check_warn(
            risks->warnings, binding->node,
            "without prefixes, names from \"%s\" get the rights of the cluster's own users and groups of the same name",
            from->name);
    if (from->own_account)
        return;
    FOR_EACH (const char *name, &binding->roles)
        if (config_role(risks->config, name)->own_account)
            check_warn(risks->warnings, binding->node,
                       "the role \"%s\" sets ownAccount, but the source \"%s\" has no ownAccount", name, from->name);
}

static bool covers(const struct list *all, const struct list *some)
{
    FOR_EACH (const char *name, some)
        if (!list_has(all, name))
            return false;
    return true;
}

static void check_role(const struct risks *risks, const struct role *role)
{
    if (list_has(&role->services, "*"))
        check_warn(risks->warnings, role->node,
                   "the wildcard in the services of \"%s\" allows every PAM service that uses this module", role->name);
    if (!role->accounts.count && !role->own_account)
        check_warn(risks->warnings, role->node, "the role \"%s\" allows no account; give it accounts or ownAccount",
                   role->name);
    FOR_EACH (const char *group, &role->unix_groups)
        check_group(risks, tree_place(role->node, "unixGroups"), group);
    FOR_EACH (const char *account, &role->accounts) {
        const struct role *first = map_get(risks->first_roles, account);

        check_account(risks, role, account);
        if (!first)
            map_put(risks->first_roles, account, role);
        else if (!covers(&first->unix_groups, &role->unix_groups) || !covers(&role->unix_groups, &first->unix_groups))
            check_warn(
                risks->warnings, role->node,
                "the account \"%s\" is shared by the roles \"%s\" and \"%s\" with different groups. People who share "
                "an account can get each other's groups",
                account, first->name, role->name);
    }
}

void check_find_risks(const struct config *config, struct list *warnings)
{
    const struct risks risks = {.config = config, .warnings = warnings, .first_roles = map_new()};

    FOR_EACH (const struct source *source, &config->sources) {
        if (source->is_cluster)
            check_cluster(&risks, source);
        else
            check_issuer(&risks, source);
        check_connection(&risks, source);
        if (source->own_account)
            check_group(&risks, source->own_account->node, source->own_account->member_of);
    }
    FOR_EACH (const struct binding *binding, &config->bindings)
        check_binding(&risks, binding);
    FOR_EACH (const struct role *role, &config->roles)
        check_role(&risks, role);
}
