/* Who can reach which account, and who is denied: the table of `check`, for people and as JSON. */
#include "cli/admin/check.h"
#include "common/nolibs/clock.h"
#include "host/config/config.h"

/* Who can reach which account, and who is denied. */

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
    struct party party = {
        .node = tree_place(source->node, "defaultRoles"), .source = source->name, .rules = source->required_claims};
    const struct party *others = named(party, PARTY_OTHER_SERVICE_ACCOUNTS, NULL);

    FOR_EACH (const struct account_roles *entry, &source->service_account_roles) {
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
    struct party party = {
        .node = binding->node, .source = binding->from, .rbac = binding->rbac, .until = binding->until};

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
    const struct party party = {.node = rule->node, .source = rule->from, .rules = rule->claims, .deny = rule};
    const struct list parties = members(party, &rule->users, &rule->groups);

    list_extend(denied, &parties);
    if (parties.count == 0)
        list_add(denied, named(party, rule->names_members ? PARTY_NO_ONE : PARTY_EVERYONE, NULL));
}

struct reach reach_find(const struct config *config)
{
    struct reach reach = {.config = config, .holders = xalloc(config->roles.count * sizeof(struct list))};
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

/* The table of `check`, for people and as JSON. */

static const struct {
    const char *key, *words;
} kinds[] = {
    [PARTY_USER] = {"user", "the user"},
    [PARTY_GROUP] = {"group", "the members of"},
    [PARTY_SERVICE_ACCOUNT] = {"serviceAccount", "the ServiceAccount"},
    [PARTY_OTHER_SERVICE_ACCOUNTS] = {"otherServiceAccounts",
                                      "every ServiceAccount that serviceAccountRoles does not match"},
    [PARTY_EVERYONE] = {"everyone", "everyone"},
    [PARTY_NO_ONE] = {"noOne", "no one"},
};

static const char *describe_conditions(const struct party *party)
{
    const struct rbac *rbac = party->rbac;
    struct list conditions = {0};

    FOR_EACH (const struct rule *rule, &party->rules) {
        list_add(&conditions, xformat("whose \"%s\" is %s", rule->claim, rule_show(rule)));
    }
    if (rbac)
        list_add(&conditions, xformat("whom RBAC allows in the cluster %s%s%s", rbac->cluster,
                                      rbac->namespace ? ", namespace " : "", rbac->namespace ? rbac->namespace : ""));
    if (party->deny && party->deny->names_tokens)
        list_add(&conditions, xformat("whose token is %s", list_show(&party->deny->tokens)));
    if (party->deny && party->deny->issued_before)
        list_add(&conditions, xformat("whose token was issued before %s", party->deny->issued_before));
    return list_join(&conditions, " and ");
}

static void print_party(const struct party *party)
{
    const char *conditions = describe_conditions(party);

    cli_print(stdout, "    %s: %s%s%s%s%s (%s)", party->source ? party->source : "any source", kinds[party->kind].words,
              party->name ? xformat(" \"%s\"", party->name) : "", *conditions ? " " : "", conditions,
              party->until ? xformat(", until %s", party->until) : "", tree_where(party->node));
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
        print_party(holders->at[i]);
    if (!holders->count)
        puts("    no one holds this role");
}

void reach_print(const struct reach *reach)
{
    const struct list *roles = &reach->config->roles;
    bool anyone = false;

    for (size_t i = 0; i < roles->count; i++) {
        print_role(roles->at[i], &reach->holders[i]);
        anyone |= reach->holders[i].count > 0;
    }
    if (!anyone)
        puts("No one can log in yet: no binding or ServiceAccount has a role.");
    if (reach->denied.count)
        puts("denied, whatever their roles");
    for (size_t i = 0; i < reach->denied.count; i++)
        print_party(reach->denied.at[i]);
    putchar('\n');
}

static json_t *object_at(const struct node *node)
{
    json_t *object = json_object();

    json_set_text(object, "file", node->file);
    json_object_set_new(object, "line", json_integer(node->line));
    return object;
}

static json_t *rule_as_json(const struct rule *rule)
{
    static const char *const keys[] = {[RULE_VALUE] = "value", [RULE_GLOB] = "glob", [RULE_CONTAINS] = "contains"};
    json_t *object = json_object(), *tests = json_array();

    FOR_EACH (const struct rule_test *test, &rule->tests) {
        json_array_append_new(tests, json_pack("{ss}", keys[test->kind], test->text));
    }
    json_set_text(object, "claim", rule->claim);
    json_object_set_new(object, "anyOf", tests);
    return object;
}

static json_t *party_as_json(const struct party *party)
{
    json_t *object = object_at(party->node), *rules = json_array();

    json_set_text(object, "source", party->source);
    json_set_text(object, "kind", kinds[party->kind].key);
    json_set_text(object, "name", party->name);
    json_set_text(object, "until", party->until);
    for (size_t i = 0; i < party->rules.count; i++)
        json_array_append_new(rules, rule_as_json(party->rules.at[i]));
    json_object_set_new(object, "claims", rules);
    if (party->rbac)
        json_object_set_new(
            object, "rbac",
            json_pack("{ss ss*}", "cluster", party->rbac->cluster, "namespace", party->rbac->namespace));
    if (party->deny && party->deny->names_tokens)
        json_object_set_new(object, "tokens", json_from_list(&party->deny->tokens));
    if (party->deny)
        json_set_text(object, "issuedBefore", party->deny->issued_before);
    return object;
}

static json_t *parties_as_json(const struct list *parties)
{
    json_t *array = json_array();

    for (size_t i = 0; i < parties->count; i++)
        json_array_append_new(array, party_as_json(parties->at[i]));
    return array;
}

static json_t *role_as_json(const struct role *role, const struct list *holders)
{
    json_t *object = object_at(role->node);

    json_set_text(object, "name", role->name);
    json_object_set_new(object, "services", json_from_list(&role->services));
    json_object_set_new(object, "accounts", json_from_list(&role->accounts));
    json_object_set_new(object, "ownAccount", json_boolean(role->own_account));
    json_object_set_new(object, "unixGroups", json_from_list(&role->unix_groups));
    if (role->max_session)
        json_object_set_new(object, "maxSession", json_integer(role->max_session));
    if (role->use_session)
        json_object_set_new(object, "useSession", json_integer(role->use_session));
    json_object_set_new(object, "holders", parties_as_json(holders));
    return object;
}

static json_t *own_accounts_as_json(const struct config *config)
{
    json_t *array = json_array();

    FOR_EACH (const struct source *source, &config->sources) {
        const struct own_account *own = source->own_account;

        if (!own)
            continue;

        json_t *match = own->match.count == 1 ? json_string(own->match.at[0]) : json_from_list(&own->match);
        json_array_append_new(array, json_pack("{ss so ss sb}", "source", source->name, "match", match, "memberOf",
                                               own->member_of, "create", own->create));
    }
    return array;
}

void reach_add_json(const struct reach *reach, json_t *report)
{
    json_t *roles = json_array();

    for (size_t i = 0; i < reach->config->roles.count; i++)
        json_array_append_new(roles, role_as_json(reach->config->roles.at[i], &reach->holders[i]));
    json_object_set_new(report, "roles", roles);
    json_object_set_new(report, "ownAccounts", own_accounts_as_json(reach->config));
    json_object_set_new(report, "denied", parties_as_json(&reach->denied));
}
