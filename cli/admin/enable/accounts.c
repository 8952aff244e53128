/* The groups that the config names, and the accounts that its roles list. */
#include <grp.h>
#include <pwd.h>

#include "cli/admin/enable/enable.h"
#include "common/nolibs/provisional.h"
#include "host/accounts/account_status.h"

static void add_once(struct list *list, struct map *seen, const char *name)
{
    if (map_put(seen, name, name))
        list_add(list, name);
}

/* A role for sudo alone may list an administrator, who must keep their keys. One for a database lists no real account.
 */
struct token_accounts accounts_find(const struct config *config)
{
    struct token_accounts found = {.guarded = keys_guarded_groups()};
    struct map *groups = map_new(), *accounts = map_new();

    add_once(&found.groups, groups, SHARED_GROUP);
    for (size_t i = 0; i < found.guarded.count; i++)
        add_once(&found.groups, groups, found.guarded.at[i]);
    for (size_t i = 0; i < config->sources.count; i++) {
        const struct own_account *own = ((const struct source *)config->sources.at[i])->own_account;

        if (own)
            add_once(&found.groups, groups, own->member_of);
    }
    list_sort(&found.groups);
    FOR_EACH (const struct role *role, &config->roles) {
        for (size_t j = 0; role_lists_service(role, "sshd") && j < role->accounts.count; j++)
            add_once(&found.shared, accounts, role->accounts.at[j]);
    }
    return found;
}

void accounts_check_name(struct plan *plan, const char *name)
{
    if (!text_only(name, LOWER UPPER DIGITS "._-@") || *name == '-')
        plan_refuse(plan, "enable writes only names of letters, digits and \"._-@\", and \"%s\" is not one", name);
}

struct list accounts_in_groups(const struct list *groups, const struct list *more)
{
    struct map *seen = map_new(), *gids = map_new();
    struct list names = {0};

    for (size_t i = 0; i < more->count; i++)
        add_once(&names, seen, more->at[i]);
    for (size_t i = 0; i < groups->count; i++) {
        const struct group *group = getgrnam(groups->at[i]);

        if (!group)
            continue;
        map_put(gids, xformat("%u", group->gr_gid), groups);
        for (char **member = group->gr_mem; *member; member++)
            add_once(&names, seen, xformat("%s", *member));
    }
    if (groups->count == 0)
        return names;
    setpwent();
    for (const struct passwd *entry; (entry = getpwent());)
        if (map_get(gids, xformat("%u", entry->pw_gid)))
            add_once(&names, seen, xformat("%s", entry->pw_name));
    endpwent();
    return names;
}

static void plan_group(struct plan *plan, struct map *seen, const char *group)
{
    if (map_put(seen, group, group) && !getgrnam(group))
        PLAN_COMMAND(plan, xformat("the group %s", group), "groupadd", "--", group);
}

static void plan_account(struct plan *plan, const char *account)
{
    static const void *shared[] = {SHARED_GROUP};
    const char *purpose = xformat("the account %s in " SHARED_GROUP, account);
    const char *cause = provisional_name_error(account, bytes_of(""));

    if (getpwnam(account)) {
        if (!account_is_in_any(account, &(struct list){.at = shared, .count = 1}))
            PLAN_COMMAND(plan, purpose, "gpasswd", "--add", account, SHARED_GROUP);
        return;
    }
    if (cause)
        plan_refuse(plan, "a role lists the account \"%s\", which enable does not make, because %s; make it first",
                    account, cause);
    PLAN_COMMAND(plan, purpose, "useradd", "--create-home", "--key=HOME_MODE=0700", "--key=PASS_MAX_DAYS=-1",
                 file_is_absent("/bin/bash") ? "--shell=/bin/sh" : "--shell=/bin/bash", "--gid", SHARED_GROUP,
                 "--groups", SHARED_GROUP, account);
}

void accounts_plan(struct plan *plan, const struct token_accounts *accounts)
{
    const struct config *config = plan->config;
    struct map *seen = map_new();

    for (size_t i = 0; i < accounts->groups.count; i++)
        accounts_check_name(plan, accounts->groups.at[i]);
    plan_group(plan, seen, SHARED_GROUP);
    for (size_t i = 0; i < config->sources.count; i++) {
        const struct own_account *own = ((const struct source *)config->sources.at[i])->own_account;

        if (own)
            plan_group(plan, seen, own->member_of);
    }
    FOR_EACH (const struct role *role, &config->roles) {
        for (size_t j = 0; j < role->unix_groups.count; j++)
            plan_group(plan, seen, role->unix_groups.at[j]);
    }
    for (size_t i = 0; i < accounts->shared.count; i++)
        plan_account(plan, accounts->shared.at[i]);
}
