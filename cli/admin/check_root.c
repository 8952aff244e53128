/* Roles that lead to root, which an auditor looks for first. */
#include <grp.h>
#include <pwd.h>

#include "cli/admin/check.h"
#include "host/accounts/own_account.h"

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
    for (size_t i = 0; i < config->roles.count; i++) {
        const struct role *role = config->roles.at[i];
        const struct list causes = role_causes(config, role, known, owners);

        if (causes.count)
            check_warn(warnings, role->node, "the role \"%s\" leads to root: %s", role->name,
                       list_join(&causes, ", and "));
    }
}
