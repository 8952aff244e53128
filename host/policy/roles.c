/* From an identity to its roles, and from roles to a login. The second half explains why no role allows a login. */
#include "common/util/near_miss.h"
#include "host/policy/policy.h"

enum {
    MAX_SHOWN = 10 /* the most roles, and the most bindings, in the trace of a refusal */
};

bool role_lists_service(const struct role *role, const char *service)
{
    return list_has(&role->services, service) || list_has(&role->services, "*");
}

const struct role *role_that_lists_account(const struct config *config, const char *account)
{
    FOR_EACH (const struct role *role, &config->roles)
        if (list_has(&role->accounts, account))
            return role;
    return NULL;
}

static bool role_opens_own_account(const struct role *role, const char *service)
{
    return role->own_account && role_lists_service(role, service);
}

bool role_allows(const struct role *role, const struct login *login)
{
    if (login->uses_session && role->use_session * 1000 <= login->age_ms)
        return false;
    if (!role_lists_service(role, login->service))
        return false;
    if (list_has(&role->accounts, login->account))
        return true;
    return role->own_account && !login->own_account_error;
}

void roles_add(struct role_set *roles, const struct role *role, const struct login *login)
{
    if (!map_put(roles->has_name, role->name, role))
        return;
    list_add(&roles->names, role->name);
    if (!role_allows(role, login))
        return;
    roles->allows_login = true;
    FOR_EACH (const char *group, &role->unix_groups)
        if (map_put(roles->has_unix_group, group, role))
            list_add(&roles->unix_groups, group);
}

bool roles_open_own_account(const struct role_set *roles, const struct login *login)
{
    FOR_EACH (const char *name, &roles->names)
        if (role_opens_own_account(map_get(roles->has_name, name), login->service))
            return true;
    return false;
}

bool roles_would_matter(const struct role_set *roles, const struct role *role, const struct login *login)
{
    if (!role_allows(role, login))
        return false;
    FOR_EACH (const char *group, &role->unix_groups)
        if (!map_get(roles->has_unix_group, group))
            return true;
    return !roles->allows_login;
}

const struct account_roles *roles_entry_for(const struct identity *identity)
{
    const struct list *entries = &identity->source->service_account_roles;
    const char *exact = xformat("%s:%s", identity->namespace, identity->name);
    const struct account_roles *wildcard = NULL;

    FOR_EACH (const struct account_roles *entry, entries) {
        if (text_is(entry->pattern, exact))
            return entry;
        if (text_is(text_after(entry->pattern, "*:"), identity->name))
            wildcard = entry;
    }
    return wildcard;
}

/* Whether the binding has no `users` or `groups`, or the identity is among them. */
static bool binding_covers(const struct binding *binding, const struct identity *identity, const struct role_set *roles)
{
    FOR_EACH (const char *group, &binding->groups)
        if (map_get(roles->has_group, group))
            return true;
    return !binding->names_members || list_has(&binding->users, identity->username);
}

/* `binding` may be NULL. If it has `rbac`, its roles are only pending until the cluster is asked. */
static void give_roles(const struct config *config, const struct list *names, const struct binding *binding,
                       const struct login *login, struct role_set *roles)
{
    FOR_EACH (const char *name, names) {
        const struct role *role = config_role(config, name);

        list_add(&roles->grants, XCOPY((struct role_grant){.role = role, .binding = binding}));
        if (binding && binding->rbac)
            list_add(&roles->pending, XCOPY((struct pending_review){.role = role, .rbac = binding->rbac}));
        else
            roles_add(roles, role, login);
    }
}

struct role_set roles_collect(const struct config *config, const struct identity *identity, const struct login *login,
                              int64_t now)
{
    const struct source *source = identity->source;
    struct role_set roles = {.time = now, .has_name = map_new(), .has_unix_group = map_new(), .has_group = map_new()};

    FOR_EACH (const char *group, &identity->groups)
        map_put(roles.has_group, group, identity);
    if (source->is_cluster) {
        const struct account_roles *entry = roles_entry_for(identity);

        if (entry)
            give_roles(config, &entry->roles, NULL, login, &roles);
        else
            give_roles(config, &source->default_roles, NULL, login, &roles);
    }
    FOR_EACH (const struct binding *binding, &config->bindings) {
        if (!text_is(binding->from, source->name) || binding_has_expired(binding, now))
            continue;
        if (!binding_covers(binding, identity, &roles))
            continue;
        if (claims_failing_rule(source, &binding->claims, identity->claims))
            continue;
        give_roles(config, &binding->roles, binding, login, &roles);
    }
    return roles;
}

int64_t roles_max_session(const struct list *grants, const struct login *login)
{
    int64_t longest = 0;

    FOR_EACH (const struct role_grant *grant, grants) {
        const struct role *role = grant->role;

        if (!role_allows(role, login))
            continue;
        if (role->max_session == 0)
            return 0;
        if (role->max_session > longest)
            longest = role->max_session;
    }
    return longest;
}

/* The messages for a login that no role allows. Nothing below decides anything. */

/* `what` is "account" or "service". */
static struct error describe_unlisted(const struct role *role, const char *what, const struct list *listed,
                                      const char *asked)
{
    struct error error;

    error_set(&error, REASON_NO_ROLE, "\"%s\" does not list this %s", role->name, what);
    error_compare(&error, list_show(listed), xformat("\"%s\"", asked));
    error.fix = near_miss(listed, asked);
    return error;
}

static struct error describe_role(const struct role *role, const struct login *login)
{
    struct error error;

    if (!role_lists_service(role, login->service))
        return describe_unlisted(role, "service", &role->services, login->service);
    if (!role->own_account)
        return describe_unlisted(role, "account", &role->accounts, login->account);
    error_set(&error, REASON_NO_ROLE, "\"%s\" opens a person's own account, and \"%s\" is not theirs: %s", role->name,
              login->account, login->own_account_error);
    return error;
}

static const char *user_near_miss(const struct binding *binding, const struct identity *identity)
{
    FOR_EACH (const char *user, &binding->users) {
        const char *difference =
            near_miss(&(struct list){.at = (const void *[]){user}, .count = 1}, identity->username);

        if (!difference)
            continue;

        const char *advice = identity_case_advice(identity, user);
        if (advice)
            return xformat("%s; %s", difference, advice);
        return difference;
    }
    return NULL;
}

static void describe_members(const struct binding *binding, const struct identity *identity, struct error *out)
{
    struct list expected = {0}, actual = {0};

    if (tree_get(binding->node, "users")) {
        list_add(&expected, xformat("users %s", list_show(&binding->users)));
        list_add(&actual, xformat("user \"%s\"", identity->username));
        out->fix = user_near_miss(binding, identity);
    }
    if (tree_get(binding->node, "groups")) {
        list_add(&expected, xformat("groups %s", list_show(&binding->groups)));
        list_add(&actual, xformat("groups %s", list_show(&identity->groups)));
        if (!identity->source->is_cluster && !identity->source->groups_claim)
            out->fix = "this issuer has no groupsClaim, so nobody is in a group";
    }
    if (!out->fix)
        out->fix = near_miss_among(&binding->groups, &identity->groups);
    error_compare(out, list_join(&expected, " or "), list_join(&actual, " and "));
}

static void trace_binding(struct trace *trace, const struct binding *binding, const struct identity *identity,
                          const struct role_set *roles)
{
    const struct rule *rule = claims_failing_rule(identity->source, &binding->claims, identity->claims);
    const char *lead =
        xformat("%s:%u would give %s", binding->node->file, binding->node->line, list_show(&binding->roles));
    struct error error;

    if (!binding_covers(binding, identity, roles)) {
        error_set(&error, REASON_NO_ROLE, "%s, but not to this user or these groups", lead);
        describe_members(binding, identity, &error);
    } else if (rule) {
        error_set(&error, REASON_NO_ROLE, "%s, but its rule for \"%s\" does not hold", lead, rule->claim);
        claims_describe(identity->source, rule, identity->claims, &error);
    } else if (binding_has_expired(binding, roles->time)) {
        error_set(&error, REASON_NO_ROLE, "%s, but it expired at %s", lead, binding->until);
    } else {
        return; /* its cluster said no, which the trace shows already */
    }
    trace_add(trace, "binding", error);
}

static bool would_allow(const struct config *config, const struct binding *binding, const struct login *login)
{
    FOR_EACH (const char *name, &binding->roles)
        if (role_allows(config_role(config, name), login))
            return true;
    return false;
}

static void trace_causes(struct trace *trace, const struct config *config, const struct identity *identity,
                         const struct login *login, const struct role_set *roles)
{
    size_t candidates = 0;

    for (size_t i = 0; i < roles->names.count && i < MAX_SHOWN; i++)
        trace_add(trace, "role", describe_role(config_role(config, roles->names.at[i]), login));
    FOR_EACH (const struct binding *binding, &config->bindings) {
        if (!text_is(binding->from, identity->source->name) || !would_allow(config, binding, login))
            continue;
        candidates++;
        if (candidates <= MAX_SHOWN)
            trace_binding(trace, binding, identity, roles);
    }
    if (candidates > MAX_SHOWN)
        trace_add(trace, "binding",
                  (struct error){.reason = REASON_NO_ROLE,
                                 .detail = xformat("%zu more bindings do not match", candidates - MAX_SHOWN)});
}

static bool may_hold_role_for_own_account(const struct login *login, const struct role_set *roles)
{
    FOR_EACH (const struct pending_review *review, &roles->pending)
        if (role_opens_own_account(review->role, login->service))
            return true;
    return roles_open_own_account(roles, login);
}

bool refusal_lacks_only_the_account(const struct login *login, const struct role_set *roles)
{
    return login->own_account_is_missing && may_hold_role_for_own_account(login, roles);
}

const struct error *refusal_account_error(const struct login *login, const struct role_set *roles)
{
    if (!may_hold_role_for_own_account(login, roles))
        return NULL;
    return login->account_error;
}

const char *refusal_own_account(const struct login *login, const struct role_set *roles)
{
    if (!may_hold_role_for_own_account(login, roles))
        return NULL;
    return login->own_account_name;
}

/* A binding that would allow the login, had it not expired. Or NULL. */
static const struct binding *find_expired(const struct config *config, const struct identity *identity,
                                          const struct login *login, const struct role_set *roles)
{
    FOR_EACH (const struct binding *binding, &config->bindings) {
        if (!binding_has_expired(binding, roles->time) || !text_is(binding->from, identity->source->name))
            continue;
        if (would_allow(config, binding, login) && binding_covers(binding, identity, roles) &&
            !claims_failing_rule(identity->source, &binding->claims, identity->claims))
            return binding;
    }
    return NULL;
}

void refuse_no_role(struct error *error, struct trace *trace, const struct config *config,
                    const struct identity *identity, const struct login *login, const struct role_set *roles)
{
    const char *user = identity->username, *account = login->account;
    const struct error *account_error = refusal_account_error(login, roles);
    const struct binding *expired = find_expired(config, identity, login, roles);

    if (trace->enabled)
        trace_causes(trace, config, identity, login, roles);
    if (expired) {
        error_set(error, REASON_NO_ROLE, "the binding for \"%s\" in %s:%u expired at %s", user, expired->node->file,
                  expired->node->line, expired->until);
    } else if (account_error) {
        *error = *account_error;
        error_prefix(error, xformat("\"%s\" cannot have the account \"%s\"", user, account));
    } else if (refusal_lacks_only_the_account(login, roles)) {
        error_set(error, REASON_NO_ROLE, "the account \"%s\" would belong to \"%s\", but it does not exist in passwd",
                  account, user);
        error_advise(error, "create it, in the group \"%s\"", identity->source->own_account->member_of);
    } else if (login->own_account_error && roles_open_own_account(roles, login)) {
        error_set(error, REASON_NO_ROLE, "\"%s\" may open their own account on %s, but \"%s\" is not their own: %s",
                  user, login->service, account, login->own_account_error);
        if (login->own_account_name)
            error_advise(error, "their own account is \"%s\"", login->own_account_name);
        else
            error_advise(error, "log in as their own account, which must be in the memberOf group");
    } else {
        if (roles->names.count)
            error_set(error, REASON_NO_ROLE, "\"%s\" has no role for this login", user);
        else
            error_set(error, REASON_NO_ROLE, "\"%s\" has no role", user);
        error_advise(error, "it needs one that allows the account \"%s\" on %s", account, login->service);
    }
}
