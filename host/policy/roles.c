#include "host/policy/roles.h"

#include "host/policy/claims.h"

bool role_lists_service(const struct role *role, const char *service)
{
    return list_has(&role->services, service) || list_has(&role->services, "*");
}

const struct role *role_that_lists_account(const struct config *config, const char *account)
{
    for (size_t i = 0; i < config->roles.count; i++)
        if (list_has(&((const struct role *)config->roles.at[i])->accounts, account))
            return config->roles.at[i];
    return NULL;
}

bool role_opens_own_account(const struct role *role, const char *service)
{
    return role->own_account && role_lists_service(role, service);
}

bool role_allows(const struct role *role, const struct login *login)
{
    if (login->uses_session && role->use_session * 1000 <= login->age_ms)
        return false;
    return role_lists_service(role, login->service) &&
           (list_has(&role->accounts, login->account) || (role->own_account && !login->own_account_error));
}

void roles_add(struct role_set *roles, const struct role *role, const struct login *login)
{
    if (!map_put(roles->has_name, role->name, role))
        return;
    list_add(&roles->names, role->name);
    if (!role_allows(role, login))
        return;
    roles->allows_login = true;
    for (size_t i = 0; i < role->unix_groups.count; i++)
        if (map_put(roles->has_unix_group, role->unix_groups.at[i], role))
            list_add(&roles->unix_groups, role->unix_groups.at[i]);
}

bool roles_open_own_account(const struct role_set *roles, const struct login *login)
{
    for (size_t i = 0; i < roles->names.count; i++)
        if (role_opens_own_account(map_get(roles->has_name, roles->names.at[i]), login->service))
            return true;
    return false;
}

bool roles_would_matter(const struct role_set *roles, const struct role *role, const struct login *login)
{
    if (!role_allows(role, login))
        return false;
    for (size_t i = 0; i < role->unix_groups.count; i++)
        if (!map_get(roles->has_unix_group, role->unix_groups.at[i]))
            return true;
    return !roles->allows_login;
}

const struct account_roles *roles_entry_for(const struct identity *identity)
{
    const struct list *entries = &identity->source->service_account_roles;
    const char *exact = xformat("%s:%s", identity->namespace, identity->name);
    const struct account_roles *wildcard = NULL;

    for (size_t i = 0; i < entries->count; i++) {
        const struct account_roles *entry = entries->at[i];

        if (text_is(entry->pattern, exact))
            return entry;
        if (text_is(text_after(entry->pattern, "*:"), identity->name))
            wildcard = entry;
    }
    return wildcard;
}

bool binding_covers(const struct binding *binding, const struct identity *identity, const struct role_set *roles)
{
    for (size_t i = 0; i < binding->groups.count; i++)
        if (map_get(roles->has_group, binding->groups.at[i]))
            return true;
    return !binding->names_members || list_has(&binding->users, identity->username);
}

/* With `rbac`, the cluster has yet to be asked. */
static void give(const struct config *config, const struct list *names, const struct binding *binding,
                 const struct login *login, struct role_set *roles)
{
    for (size_t i = 0; i < names->count; i++) {
        const struct role *role = config_role(config, names->at[i]);

        list_add(&roles->grants, XCOPY((struct role_grant){.role = role, .binding = binding}));
        if (binding && binding->rbac)
            list_add(&roles->pending, XCOPY((struct pending_review){role, binding->rbac}));
        else
            roles_add(roles, role, login);
    }
}

struct role_set roles_collect(const struct config *config, const struct identity *identity, const struct login *login,
                              int64_t now)
{
    const struct source *source = identity->source;
    struct role_set roles = {.time = now, .has_name = map_new(), .has_unix_group = map_new(), .has_group = map_new()};

    for (size_t i = 0; i < identity->groups.count; i++)
        map_put(roles.has_group, identity->groups.at[i], identity);
    if (source->is_cluster) {
        const struct account_roles *entry = roles_entry_for(identity);

        give(config, entry ? &entry->roles : &source->default_roles, NULL, login, &roles);
    }
    for (size_t i = 0; i < config->bindings.count; i++) {
        const struct binding *binding = config->bindings.at[i];

        if (!text_is(binding->from, source->name) || binding_has_expired(binding, now))
            continue;
        if (binding_covers(binding, identity, &roles) &&
            !claims_failing_rule(source, &binding->claims, identity->claims))
            give(config, &binding->roles, binding, login, &roles);
    }
    return roles;
}

int64_t roles_max_session(const struct list *grants, const struct login *login)
{
    int64_t longest = 0;

    for (size_t i = 0; i < grants->count; i++) {
        const struct role *role = ((const struct role_grant *)grants->at[i])->role;

        if (!role_allows(role, login))
            continue;
        if (role->max_session == 0)
            return 0;
        if (role->max_session > longest)
            longest = role->max_session;
    }
    return longest;
}
