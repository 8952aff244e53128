/* What is legal but risky, or has no effect. */
#include <grp.h>
#include <string.h>

#include "cli/admin/check.h"
#include "common/nolibs/clock.h"
#include "common/util/text.h"
#include "host/config/config.h"

/* Says of each issuer whether another host could replay the tokens that it receives. */

/* The members of a key that is a list or one value, as they are in the file: with ${hostname}. */
static struct list as_written(const struct source *source, const char *key)
{
    const struct node *node = tree_get(source->node, key);
    struct list texts = {0};

    if (node && node->text)
        list_add(&texts, node->text);
    for (const struct node_entry *entry = node ? node->first : NULL; entry; entry = entry->next)
        list_add(&texts, entry->value->text);
    return texts;
}

/* Those members that are the same on every host with this config. */
static struct list fixed_members(const struct source *source, const char *key)
{
    const struct list all = as_written(source, key);
    struct list fixed = {0};

    for (size_t i = 0; i < all.count; i++)
        if (!strstr(all.at[i], HOSTNAME_VARIABLE) && !text_is(all.at[i], ADDRESS_AUDIENCE))
            list_add(&fixed, all.at[i]);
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
    if (issuer->bound_client_id)
        cli_print(stdout, "    for \"%s\": bound to %s; %s", issuer->bound_client_id,
                  list_join(&issuer->bound_to, ", "),
                  shares_names(config, issuer) ? "another host with this config could replay them"
                                               : "a host with other names cannot replay them");
    if (shared.count)
        cli_print(stdout, "    for %s: not bound; another host with the same clientId could replay them",
                  list_show(&shared));
    for (size_t i = 0; i < issuer->audiences.count; i++)
        if (!list_has(&shared, issuer->audiences.at[i]))
            cli_print(stdout, "    for \"%s\": this host's own audience; a host with another name cannot replay them",
                      (const char *)issuer->audiences.at[i]);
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

struct risks {
    const struct config *config;
    struct list *warnings;
};

void check_warn(struct list *warnings, const struct node *place, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    const char *text = xvformat(format, args);
    va_end(args);
    list_add(warnings, xformat("%s: %s", tree_where(place), text));
}

static void check_group(const struct risks *risks, const struct node *place, const char *name)
{
    if (!risks->config->no_host && !getgrnam(name))
        check_warn(risks->warnings, place, "the group \"%s\" does not exist on this host; create it", name);
}

static void check_account(const struct risks *risks, const struct role *role, const char *account)
{
    const char *warning = NULL;

    if (text_is(account, "*"))
        warning = "accounts are exact names, so \"*\" is not a wildcard";
    for (size_t i = 0; !warning && !risks->config->no_host && i < role->services.count; i++)
        warning = cli_missing_account(role->services.at[i], account);
    if (warning)
        check_warn(risks->warnings, role->node, "%s", warning);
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

    return list_has(&(struct list){.at = known, .count = COUNT(known), .capacity = 0}, audience);
}

static void check_cluster(const struct risks *risks, const struct source *cluster)
{
    const struct node *node = cluster->node;

    for (size_t i = 0; i < cluster->audiences.count; i++)
        if (list_has(&cluster->issuers, cluster->audiences.at[i]) || is_api_audience(cluster->audiences.at[i]))
            check_warn(
                risks->warnings, tree_place(node, "audiences"),
                "the API server also takes the audience \"%s\". So every pod's default token is accepted here. This "
                "host could also use the tokens that it receives to call the cluster; choose an audience that only "
                "this host uses",
                (const char *)cluster->audiences.at[i]);
    FOR_EACH (const struct account_roles *entry, &cluster->service_account_roles) {
        if (*entry->pattern == '*' && entry->roles.count)
            check_warn(risks->warnings, entry->node,
                       "the wildcard \"%s\" gives %s to whoever can create a ServiceAccount in any namespace",
                       entry->pattern, list_show(&entry->roles));
    }
    if (cluster->default_roles.count)
        check_warn(risks->warnings, tree_place(node, "defaultRoles"),
                   "defaultRoles gives %s to whoever can run a pod in \"%s\"", list_show(&cluster->default_roles),
                   cluster->name);
}

static bool has_email_rule(const struct list *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        if (rule_names_email(((const struct rule *)rules->at[i])->claim))
            return true;
    return false;
}

static bool reads_email(const struct config *config, const struct source *issuer)
{
    FOR_EACH (const struct binding *binding, &config->bindings) {
        if (text_is(binding->from, issuer->name) && has_email_rule(&binding->claims))
            return true;
    }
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
    for (size_t i = 0; i < names->count; i++)
        if (!text_after(names->at[i], prefix))
            check_warn(risks->warnings, tree_place(binding->node, key),
                       "\"%s\" in %s matches no one, since it lacks the prefix \"%s\"", (const char *)names->at[i], key,
                       prefix);
}

static void check_case(const struct risks *risks, const struct source *from, const struct binding *binding)
{
    for (size_t i = 0; from->lowercase_username && i < binding->users.count; i++) {
        const char *user = binding->users.at[i], *name = text_after(user, from->username_prefix);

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
    check_prefix(risks, binding, "users", &binding->users,
                 from->is_cluster ? "system:serviceaccount:" : from->username_prefix);
    check_prefix(risks, binding, "groups", &binding->groups, from->is_cluster ? "system:" : from->groups_prefix);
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
    for (size_t i = 0; i < binding->roles.count && !from->own_account; i++)
        if (config_role(risks->config, binding->roles.at[i])->own_account)
            check_warn(risks->warnings, binding->node,
                       "the role \"%s\" sets ownAccount, but the source \"%s\" has no ownAccount",
                       (const char *)binding->roles.at[i], from->name);
}

static bool covers(const struct list *all, const struct list *some)
{
    for (size_t i = 0; i < some->count; i++)
        if (!list_has(all, some->at[i]))
            return false;
    return true;
}

/* `first_roles` maps each account to the first role that opens it. */
static void check_role(const struct risks *risks, const struct role *role, struct map *first_roles)
{
    if (list_has(&role->services, "*"))
        check_warn(risks->warnings, role->node,
                   "the wildcard in the services of \"%s\" allows every PAM service that uses this module", role->name);
    if (!role->accounts.count && !role->own_account)
        check_warn(risks->warnings, role->node, "the role \"%s\" allows no account; give it accounts or ownAccount",
                   role->name);
    for (size_t i = 0; i < role->unix_groups.count; i++)
        check_group(risks, tree_place(role->node, "unixGroups"), role->unix_groups.at[i]);
    FOR_EACH (const char *account, &role->accounts) {
        const struct role *first = map_get(first_roles, account);

        check_account(risks, role, account);
        if (!first)
            map_put(first_roles, account, role);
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
    const struct risks risks = {.config = config, .warnings = warnings};
    struct map *first_roles = map_new();

    FOR_EACH (const struct source *source, &config->sources) {
        if (source->is_cluster)
            check_cluster(&risks, source);
        else
            check_issuer(&risks, source);
        check_connection(&risks, source);
        if (source->own_account)
            check_group(&risks, source->own_account->node, source->own_account->member_of);
    }
    for (size_t i = 0; i < config->bindings.count; i++)
        check_binding(&risks, config->bindings.at[i]);
    for (size_t i = 0; i < config->roles.count; i++)
        check_role(&risks, config->roles.at[i], first_roles);
}
