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

/*
 * Only the accounts of roles for sshd count. A role for sudo alone may list an administrator, who must keep their keys.
 * A role for a database lists no real account.
 */
struct token_accounts accounts_find(const struct config *config)
{
    struct token_accounts found = {.guarded = keys_guarded_groups()};
    struct map *groups = map_new(), *accounts = map_new();

    add_once(&found.groups, groups, SHARED_GROUP);
    FOR_EACH (const char *group, &found.guarded)
        add_once(&found.groups, groups, group);
    FOR_EACH (const struct source *source, &config->sources)
        if (source->own_account)
            add_once(&found.groups, groups, source->own_account->member_of);
    list_sort(&found.groups);
    FOR_EACH (const struct role *role, &config->roles) {
        if (!role_lists_service(role, "sshd"))
            continue;
        FOR_EACH (const char *account, &role->accounts)
            add_once(&found.shared, accounts, account);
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

    FOR_EACH (const char *name, more)
        add_once(&names, seen, name);
    FOR_EACH (const char *group_name, groups) {
        const struct group *group = getgrnam(group_name);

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

    const char *shell = file_is_absent("/bin/bash") ? "--shell=/bin/sh" : "--shell=/bin/bash";
    PLAN_COMMAND(plan, purpose, "useradd", "--create-home", "--key=HOME_MODE=0700", "--key=PASS_MAX_DAYS=-1", shell,
                 "--gid", SHARED_GROUP, "--groups", SHARED_GROUP, account);
}

void accounts_plan(struct plan *plan, const struct token_accounts *accounts)
{
    const struct config *config = plan->config;
    struct map *seen = map_new();

    FOR_EACH (const char *group, &accounts->groups)
        accounts_check_name(plan, group);
    plan_group(plan, seen, SHARED_GROUP);
    FOR_EACH (const struct source *source, &config->sources)
        if (source->own_account)
            plan_group(plan, seen, source->own_account->member_of);
    FOR_EACH (const struct role *role, &config->roles) {
        FOR_EACH (const char *group, &role->unix_groups)
            plan_group(plan, seen, group);
    }
    FOR_EACH (const char *account, &accounts->shared)
        plan_account(plan, account);
}
