/* From an identity to its roles, and from roles to a login. */
#include "common/util/near_miss.h"
#include "host/policy/policy.h"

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

static bool role_opens_own_account(const struct role *role, const char *service)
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

    FOR_EACH (const struct account_roles *entry, entries) {
        if (text_is(entry->pattern, exact))
            return entry;
        if (text_is(text_after(entry->pattern, "*:"), identity->name))
            wildcard = entry;
    }
    return wildcard;
}

/* Whether the binding has no `users` or `groups`, or the identity is in one. */
static bool binding_covers(const struct binding *binding, const struct identity *identity, const struct role_set *roles)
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
    FOR_EACH (const struct binding *binding, &config->bindings) {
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

/* Words for a login that no role allows. */

enum {
    MAX_SHOWN = 10 /* of roles, and of bindings */
};

static struct error describe_role(const struct role *role, const struct login *login)
{
    bool has_service = role_lists_service(role, login->service);
    const struct list *listed = has_service ? &role->accounts : &role->services;
    const char *asked = has_service ? login->account : login->service;
    struct error error;

    if (role_opens_own_account(role, login->service)) {
        error_set(&error, REASON_NO_ROLE, "\"%s\" opens a person's own account, and \"%s\" is not theirs: %s",
                  role->name, asked, login->own_account_error);
        return error;
    }
    error_set(&error, REASON_NO_ROLE, "\"%s\" does not list this %s", role->name, has_service ? "account" : "service");
    error_compare(&error, list_show(listed), xformat("\"%s\"", asked));
    error.fix = near_miss(listed, asked);
    return error;
}

static const char *user_near_miss(const struct binding *binding, const struct identity *identity)
{
    for (size_t i = 0; i < binding->users.count; i++) {
        const char *difference =
            near_miss(&(struct list){.at = &binding->users.at[i], .count = 1, .capacity = 0}, identity->username);
        const char *advice = difference ? identity_case_advice(identity, binding->users.at[i]) : NULL;

        if (difference)
            return advice ? xformat("%s; %s", difference, advice) : difference;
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
    for (size_t i = 0; i < binding->roles.count; i++)
        if (role_allows(config_role(config, binding->roles.at[i]), login))
            return true;
    return false;
}

static void trace_causes(struct trace *trace, const struct config *config, const struct identity *identity,
                         const struct login *login, const struct role_set *roles)
{
    size_t shown = 0;

    for (size_t i = 0; i < roles->names.count && i < MAX_SHOWN; i++)
        trace_add(trace, "role", describe_role(config_role(config, roles->names.at[i]), login));
    FOR_EACH (const struct binding *binding, &config->bindings) {
        if (text_is(binding->from, identity->source->name) && would_allow(config, binding, login) &&
            shown++ < MAX_SHOWN)
            trace_binding(trace, binding, identity, roles);
    }
    if (shown > MAX_SHOWN)
        trace_add(trace, "binding",
                  (struct error){.reason = REASON_NO_ROLE,
                                 .detail = xformat("%zu more bindings do not match", shown - MAX_SHOWN)});
}

static bool may_hold_role_for_own_account(const struct login *login, const struct role_set *roles)
{
    bool has_role = roles_open_own_account(roles, login);

    for (size_t i = 0; i < roles->pending.count; i++)
        has_role |= role_opens_own_account(((const struct pending_review *)roles->pending.at[i])->role, login->service);
    return has_role;
}

bool refusal_lacks_only_the_account(const struct login *login, const struct role_set *roles)
{
    return login->own_account_is_missing && may_hold_role_for_own_account(login, roles);
}

const struct error *refusal_account_error(const struct login *login, const struct role_set *roles)
{
    return may_hold_role_for_own_account(login, roles) ? login->account_error : NULL;
}

const char *refusal_own_account(const struct login *login, const struct role_set *roles)
{
    return may_hold_role_for_own_account(login, roles) ? login->own_account_name : NULL;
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
    const struct error *why_not_locked = refusal_account_error(login, roles);
    const struct binding *expired = find_expired(config, identity, login, roles);

    if (trace->enabled)
        trace_causes(trace, config, identity, login, roles);
    if (expired) {
        error_set(error, REASON_NO_ROLE, "the binding for \"%s\" in %s:%u expired at %s", user, expired->node->file,
                  expired->node->line, expired->until);
    } else if (why_not_locked) {
        *error = *why_not_locked;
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
        error_set(error, REASON_NO_ROLE, "\"%s\" has %s", user,
                  roles->names.count ? "no role for this login" : "no role");
        error_advise(error, "it needs one that allows the account \"%s\" on %s", account, login->service);
    }
}
