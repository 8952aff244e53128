/* Roles that give more than they seem to. */
#include <grp.h>
#include <pwd.h>

#include "cli/admin/check.h"
#include "host/accounts/account_status.h"

/* Roles that lead to root, which an auditor looks for first. */

/* sudoers gives the first three everything by default. The others can start a container as root, or write the disk. */
static const char *const root_groups[] = {"sudo",        "wheel",   "admin", "docker", "lxd",
                                          "incus-admin", "libvirt", "disk",  "root"};

static bool is_root_group(const struct config *config, const char *name)
{
    for (size_t i = 0; i < COUNT(root_groups); i++)
        if (text_is(root_groups[i], name))
            return true;

    const struct group *group = config->no_host ? NULL : getgrnam(name);
    return group && group->gr_gid == 0;
}

/* Why the account leads to root, or "". */
static const char *account_cause(const struct config *config, const char *account)
{
    const struct passwd *entry = config->no_host ? NULL : getpwnam(account);

    if (entry ? entry->pw_uid == 0 : text_is(account, "root"))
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

    for (size_t i = 0; i < role->accounts.count; i++) {
        const char *account = role->accounts.at[i], *cause = map_get(known, account);

        if (!cause) {
            cause = account_cause(config, account);
            map_put(known, account, cause);
        }
        if (*cause)
            list_add(&causes, cause);
    }
    for (size_t i = 0; i < role->unix_groups.count; i++)
        if (is_root_group(config, role->unix_groups.at[i]))
            list_add(&causes, xformat("it joins the group \"%s\"", (const char *)role->unix_groups.at[i]));
    if (role->own_account && owners)
        list_add(&causes, xformat("own accounts are in the group \"%s\"", owners));
    return causes;
}

void check_root(const struct config *config, struct list *warnings)
{
    struct map *known = map_new();
    const char *owners = NULL;

    for (size_t i = 0; i < config->sources.count; i++) {
        const struct own_account *own = ((const struct source *)config->sources.at[i])->own_account;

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
 * People who share an account can plant commands for each other, in ~/.profile for example. So useSession gives its
 * rights to everyone who can open the account.
 */

struct shared_account {
    const char *name;
    bool has_owner; /* it is also someone's own account */
};

struct search {
    const struct config *config;
    struct map *by_name; /* the accounts that a role with useSession reaches */
    struct list owned;   /* the names of those that have an owner */
    struct list *warnings;
};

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
    return role->use_session && role->services.count > (list_has(&role->services, "sshd") ? 1 : 0);
}

/* `names` are roles that are held together. */
static void check_account(const struct search *search, const struct shared_account *account, const struct node *place,
                          const struct list *names)
{
    const struct role *by_name = NULL, *as_owner = NULL;
    bool owner_is_covered = false;

    for (size_t i = 0; i < names->count; i++) {
        const struct role *role = config_role(search->config, names->at[i]);
        bool lists_it = list_has(&role->accounts, account->name);

        if (lists_it && uses_session(role))
            return;
        owner_is_covered |= role->own_account && uses_session(role);
        if (lists_it && opens_accounts(role))
            by_name = role;
        else if (role->own_account && account->has_owner && opens_accounts(role))
            as_owner = role;
    }
    if (by_name || (as_owner && !owner_is_covered))
        check_warn(search->warnings, place,
                   "the role \"%s\" opens the account \"%s\" here without a role that has useSession. Its holders can "
                   "plant commands for those who have one; give both roles together, or use separate accounts",
                   (by_name ? by_name : as_owner)->name, account->name);
}

static void check_holder(const struct search *search, const struct node *place, const struct list *names)
{
    struct list accounts = {0};
    struct map *seen = map_new();

    for (size_t i = 0; i < names->count; i++) {
        const struct role *role = config_role(search->config, names->at[i]);

        list_extend(&accounts, &role->accounts);
        if (role->own_account)
            list_extend(&accounts, &search->owned);
    }
    for (size_t i = 0; i < accounts.count; i++) {
        const struct shared_account *account = map_get(search->by_name, accounts.at[i]);

        if (account && map_put(seen, account->name, account))
            check_account(search, account, place, names);
    }
}

static void check_holders(const struct search *search)
{
    const struct config *config = search->config;

    FOR_EACH (const struct binding *binding, &config->bindings) {
        if (!binding->rbac)
            check_holder(search, binding->node, &binding->roles);
        for (size_t j = 0; binding->rbac && j < binding->roles.count; j++) /* RBAC gives each by itself */
            check_holder(search, binding->node, &(struct list){.at = &binding->roles.at[j], .count = 1, .capacity = 0});
    }
    FOR_EACH (const struct source *source, &config->sources) {
        check_holder(search, tree_place(source->node, "defaultRoles"), &source->default_roles);
        FOR_EACH (const struct account_roles *entry, &source->service_account_roles) {
            check_holder(search, entry->node, &entry->roles);
        }
    }
}

static void add_accounts(struct search *search, const struct list *names, bool only_with_owner)
{
    FOR_EACH (const char *name, names) {
        if (map_get(search->by_name, name))
            continue;

        bool has_owner = !search->config->no_host && own_account_has_owner(search->config, name);
        if (has_owner)
            list_add(&search->owned, name);
        if (has_owner || !only_with_owner)
            map_put(search->by_name, name, XCOPY((struct shared_account){name, has_owner}));
    }
}

void check_use_session(const struct config *config, struct list *warnings)
{
    struct search search = {.config = config, .by_name = map_new(), .warnings = warnings};
    bool covers_own_accounts = false;

    FOR_EACH (const struct role *role, &config->roles) {
        if (uses_session(role)) {
            add_accounts(&search, &role->accounts, false);
            covers_own_accounts |= role->own_account;
        } else if (role->use_session) {
            check_warn(warnings, role->node, "useSession does nothing for sshd; give it to a role that lists sudo");
        }
    }
    for (size_t i = 0; covers_own_accounts && i < config->roles.count; i++)
        add_accounts(&search, &((const struct role *)config->roles.at[i])->accounts, true);
    check_holders(&search);
}
