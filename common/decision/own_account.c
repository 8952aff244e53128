#include "common/decision/own_account.h"

#include <grp.h>
#include <pwd.h>
#include <string.h>

static const char *name_error(const struct identity *identity, const char *account)
{
    const struct own_account *own = identity->source->own_account;

    if (!own)
        return xformat("the source \"%s\" has no ownAccount", identity->source->name);

    int before = (int)strcspn(own->match, "*");
    const char *owner = xformat("%.*s%s%s", before, own->match, account, own->match + before + 1);
    if (*account && text_is(identity->username, owner))
        return NULL;

    const char *advice = identity_case_advice(identity, owner);
    return xformat("by ownAccount's match it belongs to \"%s\", not \"%s\"%s%s", owner, identity->username,
                   advice ? "; " : "", advice ? advice : "");
}

static bool is_in_group(const char *account, gid_t primary, gid_t group)
{
    int count = 0;

    getgrouplist(account, primary, &(gid_t){0}, &count); /* only counts */

    gid_t *groups = xalloc((size_t)count * sizeof(*groups));
    if (getgrouplist(account, primary, groups, &count) < 0)
        return false;
    for (int i = 0; i < count; i++)
        if (groups[i] == group)
            return true;
    return false;
}

static const char *local_error(const struct own_account *own, const char *account)
{
    const struct passwd *entry = getpwnam(account);

    /* Some directories find a name whatever its case, or by an alias. */
    if (!entry || !text_is(entry->pw_name, account))
        return "it does not exist in passwd under exactly that name";
    if (entry->pw_uid == 0)
        return "it has uid 0";

    const struct group *group = getgrnam(own->member_of);
    if (!group)
        return xformat("the memberOf group \"%s\" does not exist", own->member_of);
    if (!is_in_group(account, entry->pw_gid, group->gr_gid))
        return xformat("it is not a member of the memberOf group \"%s\"", own->member_of);
    return NULL;
}

struct login own_account_look_up(const struct identity *identity, const char *account, const char *service)
{
    struct login login = {account, service, name_error(identity, account)};

    if (login.own_account_error)
        return login;
    login.own_account_error = local_error(identity->source->own_account, account);
    login.own_account_is_missing = login.own_account_error && !getpwnam(account);
    login.own_account_is_unknown = login.own_account_is_missing ||
                                   (login.own_account_error && !getgrnam(identity->source->own_account->member_of));
    return login;
}

bool own_account_has_owner(const struct config *config, const char *account)
{
    for (size_t i = 0; i < config->sources.count; i++) {
        const struct source *source = config->sources.at[i];

        if (source->own_account && !local_error(source->own_account, account))
            return true;
    }
    return false;
}
