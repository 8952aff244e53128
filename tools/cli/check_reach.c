
#include "common/config/rule.h"
#include "tools/cli/check.h"

/* Adds `who` to the list of each role. `holders` maps a role's name to a struct list. */
static void add_holder(const struct map *holders, const struct list *roles, const char *who)
{
    for (size_t i = 0; i < roles->count; i++)
        list_add((struct list *)map_get(holders, roles->at[i]), who);
}

static void add_service_accounts(const struct map *holders, const struct source *source)
{
    for (size_t i = 0; i < source->service_account_roles.count; i++) {
        const struct account_roles *entry = source->service_account_roles.at[i];

        add_holder(holders, &entry->roles, xformat("%s: the ServiceAccount \"%s\"", source->name, entry->pattern));
    }
    add_holder(holders, &source->default_roles,
               xformat("%s: every ServiceAccount that serviceAccountRoles does not match", source->name));
}

static void describe_rules(const struct list *rules, struct list *conditions)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = rules->at[i];

        list_add(conditions, xformat("whose \"%s\" is %s", rule->claim, rule_show(rule)));
    }
}

static void describe_members(const struct list *users, const struct list *groups, struct list *members)
{
    for (size_t i = 0; i < users->count; i++)
        list_add(members, xformat("the user \"%s\"", (const char *)users->at[i]));
    for (size_t i = 0; i < groups->count; i++)
        list_add(members, xformat("the members of \"%s\"", (const char *)groups->at[i]));
}

static void add_binding(const struct map *holders, const struct config *config, const struct binding *binding)
{
    const struct rbac *rbac = binding->rbac;
    struct list members = {0}, conditions = {0};

    describe_members(&binding->users, &binding->groups, &members);
    if (!binding->names_members)
        list_add(&members, "everyone");
    describe_rules(&config_source(config, binding->from)->required_claims, &conditions);
    describe_rules(&binding->claims, &conditions);
    if (rbac)
        list_add(&conditions, xformat("whom RBAC allows in the cluster %s%s%s", rbac->cluster,
                                      rbac->namespace ? ", namespace " : "", rbac->namespace ? rbac->namespace : ""));

    const char *condition = list_join(&conditions, " and ");
    for (size_t i = 0; i < members.count; i++)
        add_holder(holders, &binding->roles,
                   xformat("%s: %s%s%s (line %u)", binding->from, (const char *)members.at[i], *condition ? " " : "",
                           condition, binding->node->line));
}

static void print_role(const struct role *role, const struct list *holders)
{
    struct list accounts = {0};

    list_extend(&accounts, &role->accounts);
    if (role->own_account)
        list_add(&accounts, "one's own account");
    cli_print(stdout, "%s by %s (role %s%s%s%s%s)", accounts.count ? list_join(&accounts, ", ") : "no account",
              list_has(&role->services, "*") ? "any service"
              : role->services.count         ? list_join(&role->services, ", ")
                                             : "no service",
              role->name, role->unix_groups.count ? ", joining " : "", list_join(&role->unix_groups, ", "),
              role->max_session ? xformat(", maxSession %s", tree_text(role->node, "maxSession")) : "",
              role->use_session ? xformat(", useSession %s", tree_text(role->node, "useSession")) : "");
    for (size_t i = 0; i < holders->count; i++)
        cli_print(stdout, "    %s", (const char *)holders->at[i]);
    if (!holders->count)
        puts("    no one holds this role");
}

static void print_deny_rule(const struct deny_rule *rule)
{
    struct list members = {0}, conditions = {0};

    describe_members(&rule->users, &rule->groups, &members);
    if (members.count == 0)
        list_add(&members, rule->names_members ? "no one" : "everyone");
    describe_rules(&rule->claims, &conditions);
    if (rule->names_tokens)
        list_add(&conditions, xformat("whose token is %s", list_show(&rule->tokens)));
    if (rule->issued_before)
        list_add(&conditions, xformat("whose token was issued before %s", rule->issued_before));

    const char *condition = list_join(&conditions, " and ");
    for (size_t i = 0; i < members.count; i++)
        cli_print(stdout, "    %s: %s%s%s (line %u)", rule->from ? rule->from : "any source",
                  (const char *)members.at[i], *condition ? " " : "", condition, rule->node->line);
}

void check_print_reach(const struct config *config)
{
    struct map *holders = map_new();
    struct list *lists = xalloc(config->roles.count * sizeof(*lists));
    bool anyone = false;

    for (size_t i = 0; i < config->roles.count; i++)
        map_put(holders, ((const struct role *)config->roles.at[i])->name, &lists[i]);
    for (size_t i = 0; i < config->sources.count; i++)
        add_service_accounts(holders, config->sources.at[i]);
    for (size_t i = 0; i < config->bindings.count; i++)
        add_binding(holders, config, config->bindings.at[i]);
    for (size_t i = 0; i < config->roles.count; i++) {
        print_role(config->roles.at[i], &lists[i]);
        anyone |= lists[i].count > 0;
    }
    if (!anyone)
        puts("No one can log in yet: no binding or ServiceAccount has a role.");
    if (config->deny.count)
        puts("denied, whatever their roles");
    for (size_t i = 0; i < config->deny.count; i++)
        print_deny_rule(config->deny.at[i]);
    putchar('\n');
}
