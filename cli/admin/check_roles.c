/* The warnings of `check` about roles that give more than they seem to: root, or the use of another's session. */
#include <grp.h>
#include <pwd.h>

#include "cli/admin/check.h"
#include "host/accounts/account_status.h"

/* An account that a role with useSession reaches. */
struct shared_account {
    const char *name;
    bool has_owner; /* it is also someone's own account */

    /* What the roles of one holder do with the account. */
    size_t holder;             /* the number of that holder */
    bool has_use_session;      /* one of the roles lists the account, and has useSession */
    const struct role *opener; /* the last of the roles that lists the account and opens it; or NULL */
};

struct shared_accounts {
    const struct config *config;
    struct map *by_name; /* to a struct shared_account */
    struct map *by_role; /* from a role's name to a list of those that it lists */
    struct list owned;   /* those that have an owner */
    size_t holder;       /* counts the holders, from 1 */
    struct list reached; /* those that the current holder reaches */
    struct list *warnings;
};

/* sudoers gives the first three everything by default. The others can start a container as root, or write the disk. */
static const char *const root_groups[] = {"sudo",        "wheel",   "admin", "docker", "lxd",
                                          "incus-admin", "libvirt", "disk",  "root"};

/* Roles that lead to root, which an auditor looks for first */

static bool is_root_group(const struct config *config, const char *name)
{
    for (size_t i = 0; i < COUNT(root_groups); i++)
        if (text_is(root_groups[i], name))
            return true;
    if (config->no_host)
        return false;

    const struct group *group = getgrnam(name);
    return group && group->gr_gid == 0;
}

/* Why the account leads to root, or "". */
static const char *account_cause(const struct config *config, const char *account)
{
    const struct passwd *entry = NULL;
    bool is_root = text_is(account, "root");

    if (!config->no_host)
        entry = getpwnam(account);
    if (entry)
        is_root = entry->pw_uid == 0;
    if (is_root)
        return xformat("the account \"%s\" has uid 0", account);
    if (!entry)
        return "";

    const gid_t primary = entry->pw_gid;
    for (size_t i = 0; i < COUNT(root_groups); i++) {
        const struct group *group = getgrnam(root_groups[i]);

        if (group && account_is_in_group(account, primary, group->gr_gid))
            return xformat("the account \"%s\" is in the group \"%s\"", account, root_groups[i]);
    }
    return "";
}

/* `known` maps the accounts so far to their account_cause(). `owners` is a memberOf that leads to root, or NULL. */
static struct list role_causes(const struct config *config, const struct role *role, struct map *known,
                               const char *owners)
{
    struct list causes = {0};

    FOR_EACH (const char *account, &role->accounts) {
        const char *cause = map_get(known, account);

        if (!cause) {
            cause = account_cause(config, account);
            map_put(known, account, cause);
        }
        if (*cause)
            list_add(&causes, cause);
    }
    FOR_EACH (const char *group, &role->unix_groups)
        if (is_root_group(config, group))
            list_add(&causes, xformat("it joins the group \"%s\"", group));
    if (role->own_account && owners)
        list_add(&causes, xformat("own accounts are in the group \"%s\"", owners));
    return causes;
}

void check_root(const struct config *config, struct list *warnings)
{
    struct map *known = map_new();
    const char *owners = NULL;

    FOR_EACH (const struct source *source, &config->sources) {
        const struct own_account *own = source->own_account;

        if (own && is_root_group(config, own->member_of))
            owners = own->member_of;
    }
    FOR_EACH (const struct role *role, &config->roles) {
        const struct list causes = role_causes(config, role, known, owners);

        if (causes.count)
            check_warn(warnings, role->node, "the role \"%s\" leads to root: %s", role->name,
                       list_join(&causes, ", and "));
    }
}

/*
 * useSession. People who share an account can plant commands for each other, in ~/.profile for example. So useSession
 * gives its rights to everyone who can open the account.
 */

/* Under sudo the account is the caller's, so such a role opens nothing. */
static bool opens_accounts(const struct role *role)
{
    for (size_t i = 0; i < role->services.count; i++)
        if (!text_is(role->services.at[i], "sudo") && !text_is(role->services.at[i], "sudo-i"))
            return true;
    return false;
}

/* The module never uses a session under sshd. */
static bool uses_session(const struct role *role)
{
    size_t other_services = role->services.count;

    if (list_has(&role->services, "sshd"))
        other_services--;
    return role->use_session && other_services > 0;
}

/* Notes that the current holder reaches the account. */
static struct shared_account *mark_reached(struct shared_accounts *shared, const struct shared_account *item)
{
    struct shared_account *account = (struct shared_account *)item;

    if (account->holder != shared->holder) {
        account->holder = shared->holder;
        account->has_use_session = false;
        account->opener = NULL;
        list_add(&shared->reached, account);
    }
    return account;
}

static void mark_accounts_of(struct shared_accounts *shared, const struct role *role)
{
    const struct list *listed = map_list(shared->by_role, role->name);
    const bool has_use_session = uses_session(role), opens = opens_accounts(role);

    FOR_EACH (const struct shared_account *item, listed) {
        struct shared_account *account = mark_reached(shared, item);

        account->has_use_session |= has_use_session;
        if (opens)
            account->opener = role;
    }
    if (role->own_account)
        FOR_EACH (const struct shared_account *item, &shared->owned)
            mark_reached(shared, item);
}

/* `names` are roles that are held together. */
static void check_holder(struct shared_accounts *shared, const struct node *place, const struct list *names)
{
    const struct role *own_opener = NULL;
    bool own_has_use_session = false;

    shared->holder++;
    shared->reached.count = 0;
    FOR_EACH (const char *name, names) {
        const struct role *role = config_role(shared->config, name);

        mark_accounts_of(shared, role);
        if (role->own_account && uses_session(role))
            own_has_use_session = true;
        if (role->own_account && opens_accounts(role))
            own_opener = role;
    }
    FOR_EACH (const struct shared_account *account, &shared->reached) {
        const struct role *opener = account->opener;

        if (!opener && account->has_owner && !own_has_use_session)
            opener = own_opener;
        if (opener && !account->has_use_session)
            check_warn(
                shared->warnings, place,
                "the role \"%s\" opens the account \"%s\" here without a role that has useSession. Its holders can "
                "plant commands for those who have one; give both roles together, or use separate accounts",
                opener->name, account->name);
    }
}

static void check_holders(struct shared_accounts *shared)
{
    FOR_EACH (const struct binding *binding, &shared->config->bindings) {
        if (!binding->rbac) {
            check_holder(shared, binding->node, &binding->roles);
            continue;
        }
        FOR_EACH (const void *name, &binding->roles) /* RBAC gives each role by itself */
            check_holder(shared, binding->node, &(struct list){.at = &name, .count = 1});
    }
    FOR_EACH (const struct source *source, &shared->config->sources) {
        check_holder(shared, tree_place(source->node, "defaultRoles"), &source->default_roles);
        FOR_EACH (const struct account_roles *entry, &source->service_account_roles)
            check_holder(shared, entry->node, &entry->roles);
    }
}

static void add_accounts(struct shared_accounts *shared, const struct list *names, bool only_with_owner)
{
    FOR_EACH (const char *name, names) {
        if (map_get(shared->by_name, name))
            continue;

        bool has_owner = !shared->config->no_host && own_account_has_owner(shared->config, name);
        if (only_with_owner && !has_owner)
            continue;

        const struct shared_account *account = XCOPY((struct shared_account){.name = name, .has_owner = has_owner});
        map_put(shared->by_name, name, account);
        if (has_owner)
            list_add(&shared->owned, account);
    }
}

static void index_by_role(struct shared_accounts *shared)
{
    FOR_EACH (const struct role *role, &shared->config->roles) {
        FOR_EACH (const char *name, &role->accounts) {
            const struct shared_account *account = map_get(shared->by_name, name);

            if (account)
                list_add(map_list(shared->by_role, role->name), account);
        }
    }
}

void check_use_session(const struct config *config, struct list *warnings)
{
    struct shared_accounts shared = {
        .config = config, .by_name = map_new(), .by_role = map_new(), .warnings = warnings};
    bool covers_own_accounts = false;

    FOR_EACH (const struct role *role, &config->roles) {
        if (uses_session(role)) {
            add_accounts(&shared, &role->accounts, false);
            covers_own_accounts |= role->own_account;
        } else if (role->use_session) {
            check_warn(warnings, role->node, "useSession does nothing for sshd; give it to a role that lists sudo");
        }
    }
    if (covers_own_accounts)
        FOR_EACH (const struct role *role, &config->roles)
            add_accounts(&shared, &role->accounts, true);
    index_by_role(&shared);
    check_holders(&shared);
}
