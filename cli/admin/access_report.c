#include "cli/admin/access_report.h"

#include "common/nolibs/clock.h"

/* `holders` maps a role's name to its struct list. */
static void add_holder(const struct map *holders, const struct list *roles, const struct party *party)
{
    for (size_t i = 0; i < roles->count; i++)
        list_add((struct list *)map_get(holders, roles->at[i]), party);
}

static const struct party *named(struct party party, enum party_kind kind, const char *name)
{
    party.kind = kind;
    party.name = name;
    return XCOPY(party);
}

static void add_service_accounts(const struct map *holders, const struct source *source)
{
    struct party party = {tree_place(source->node, "defaultRoles"), source->name, .rules = source->required_claims};
    const struct party *others = named(party, PARTY_OTHER_SERVICE_ACCOUNTS, NULL);

    for (size_t i = 0; i < source->service_account_roles.count; i++) {
        const struct account_roles *entry = source->service_account_roles.at[i];

        party.node = entry->node;
        add_holder(holders, &entry->roles, named(party, PARTY_SERVICE_ACCOUNT, entry->pattern));
    }
    add_holder(holders, &source->default_roles, others);
}

static struct list members(struct party party, const struct list *users, const struct list *groups)
{
    struct list parties = {0};

    for (size_t i = 0; i < users->count; i++)
        list_add(&parties, named(party, PARTY_USER, users->at[i]));
    for (size_t i = 0; i < groups->count; i++)
        list_add(&parties, named(party, PARTY_GROUP, groups->at[i]));
    return parties;
}

static void add_binding(const struct map *holders, const struct config *config, const struct binding *binding)
{
    struct party party = {binding->node, binding->from, .rbac = binding->rbac, .until = binding->until};

    if (binding_has_expired(binding, clock_wall_ms() / 1000))
        return;
    list_extend(&party.rules, &config_source(config, binding->from)->required_claims);
    list_extend(&party.rules, &binding->claims);

    struct list parties = members(party, &binding->users, &binding->groups);
    if (!binding->names_members)
        list_add(&parties, named(party, PARTY_EVERYONE, NULL));
    for (size_t i = 0; i < parties.count; i++)
        add_holder(holders, &binding->roles, parties.at[i]);
}

static void add_deny_rule(struct list *denied, const struct deny_rule *rule)
{
    const struct party party = {rule->node, rule->from, .rules = rule->claims, .deny = rule};
    const struct list parties = members(party, &rule->users, &rule->groups);

    list_extend(denied, &parties);
    if (parties.count == 0)
        list_add(denied, named(party, rule->names_members ? PARTY_NO_ONE : PARTY_EVERYONE, NULL));
}

struct reach reach_find(const struct config *config)
{
    struct reach reach = {config, xalloc(config->roles.count * sizeof(struct list))};
    struct map *holders = map_new();

    for (size_t i = 0; i < config->roles.count; i++)
        map_put(holders, ((const struct role *)config->roles.at[i])->name, &reach.holders[i]);
    for (size_t i = 0; i < config->sources.count; i++)
        add_service_accounts(holders, config->sources.at[i]);
    for (size_t i = 0; i < config->bindings.count; i++)
        add_binding(holders, config, config->bindings.at[i]);
    for (size_t i = 0; i < config->deny.count; i++)
        add_deny_rule(&reach.denied, config->deny.at[i]);
    return reach;
}
