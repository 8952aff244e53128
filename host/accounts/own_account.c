/* The facts that policy needs about a source's ownAccount, from passwd and the owners' records. */
#include <grp.h>
#include <pwd.h>
#include <string.h>

#include "common/util/text.h"
#include "host/accounts/account_status.h"
#include "host/accounts/nsswitch.h"
#include "host/accounts/template.h"
#include "host/policy/policy.h"

static const char *name_error(const struct identity *identity, const char *account)
{
    const struct own_account *own = identity->source->own_account;

    if (!own)
        return xformat("the source \"%s\" has no ownAccount", identity->source->name);
    if (match_find(own, identity->username, account) >= 0)
        return NULL;

    const char *owner = match_username_of(own, account), *advice = identity_case_advice(identity, owner);
    const char *cause = xformat("by ownAccount's match it belongs to \"%s\", not \"%s\"", owner, identity->username);
    if (!advice)
        return cause;
    return xformat("%s; %s", cause, advice);
}

static bool is_named_by_sub(const struct source *source)
{
    return source->is_cluster || text_is(source->username_claim, "sub") || text_is(source->username_claim, "/sub");
}

bool own_account_check_source(struct error *error, const struct source *source, const char *sub)
{
    if (is_named_by_sub(source))
        return true;
    /* The `sub` of a GitHub or GitLab job starts like this, also on a self-hosted server. */
    if (!source_may_be_ci(source) && !(sub && (text_after(sub, "repo:") || text_after(sub, "project_path:"))))
        return true;
    error_set(error, REASON_CONFIG,
              "\"%s\" is a CI issuer, where many usernames have one sub, and so would share an own account",
              source->name);
    return ADVISE(error, "set usernameClaim: sub, or remove its ownAccount, and list the accounts in a role");
}

bool account_is_in_group(const char *account, gid_t primary, gid_t group)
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

bool account_is_in_any(const char *account, const struct list *groups)
{
    const struct passwd *entry = getpwnam(account);

    if (!entry)
        return false;

    gid_t primary = entry->pw_gid;
    FOR_EACH (const char *name, groups) {
        const struct group *group = getgrnam(name);

        if (group && (group->gr_gid == primary || account_is_in_group(account, primary, group->gr_gid)))
            return true;
    }
    return false;
}

/* Fills in what passwd and group say. Returns the uid, or 0 if there is no such account. */
static uid_t look_in_passwd(const struct own_account *own, struct login *login)
{
    const struct passwd *entry = getpwnam(login->account);

    /* Some directories find a name whatever its case, or by an alias. */
    if (!entry || !text_is(entry->pw_name, login->account)) {
        login->own_account_error = "it does not exist in passwd under exactly that name";
        login->own_account_is_missing = !entry;
        login->own_account_is_unknown = !entry;
        return 0;
    }

    const struct passwd found = *entry;
    const struct group *group = getgrnam(own->member_of);
    if (found.pw_uid == 0) {
        login->own_account_error = "it has uid 0";
    } else if (!group) {
        login->own_account_error = xformat("the memberOf group \"%s\" does not exist", own->member_of);
        login->own_account_is_unknown = true;
    } else if (!account_is_in_group(login->account, found.pw_gid, group->gr_gid)) {
        login->own_account_error = xformat("it is not a member of the memberOf group \"%s\"", own->member_of);
    }
    return found.pw_uid;
}

static bool is_member(const struct own_account *own, const char *account)
{
    struct login login = {.account = account};

    look_in_passwd(own, &login);
    return !login.own_account_error;
}

static void set_account_error(struct login *login, struct error account_error)
{
    login->own_account_error = account_error.detail;
    login->account_error = XCOPY(account_error);
    login->own_account_is_unknown |= account_error.reason != REASON_NO_ROLE;
}

/* Whether the person's records name this account. For a person without records, whether their username gives it. */
static bool name_fits(const struct owner *owner, struct login *login)
{
    const char *own_name = match_account_of(owner->source->own_account, owner->username);
    const struct owner_record *record;
    struct error error;

    FOR_EACH (const struct owner_record *own_record, &owner->records) {
        own_name = owner_record_account(own_record, owner->source);
        if (text_is(own_name, login->account))
            return true;
    }
    if (!owner->records.count && !login->own_account_error)
        return true;
    if (!text_is_any_case(own_name, login->account))
        login->own_account_name = own_name;
    else if (!owner->records.count && text_is(text_lowercase(own_name), login->account))
        set_account_error(login,
                          (struct error){.reason = REASON_NO_ROLE,
                                         .detail = "your username has upper-case letters",
                                         .fix = "an administrator can set lowercaseUsername: true on the issuer"});
    if (owner->records.count)
        login->own_account_error = xformat("they have the account \"%s\", and nobody gets a second one", own_name);
    if (!owner_record_read(&error, login->account, &record)) /* An unreadable record may be theirs. */
        set_account_error(login, error);
    return false;
}

/* For an account that is in memberOf, or is missing and may be made. */
static void look_at_owner(const struct config *config, const struct owner *owner, struct login *login)
{
    struct account_plan plan;
    struct error error;
    enum account_status status = account_status(&error, config, owner, login->account, &plan);

    login->own_account_error = NULL;
    if (status == ACCOUNT_REFUSED)
        set_account_error(login, error);
    if (status == ACCOUNT_TO_MAKE)
        login->owner_change = OWNER_CREATE;
    if (status != ACCOUNT_TO_CLAIM)
        return;
    if (owner->sub)
        login->no_owner_cause = owner_records_write_error();
    else
        login->no_owner_cause = "the token has no \"sub\"";
    if (!login->no_owner_cause)
        login->owner_change = OWNER_CLAIM;
}

struct login own_account_look_up(const struct config *config, const struct identity *identity, const char *account,
                                 const char *service)
{
    const struct own_account *own = identity->source->own_account;
    struct login login = {.account = account, .service = service, .own_account_error = name_error(identity, account)};
    struct owner owner = owner_of_identity(identity);
    struct error error;

    if (!own)
        return login;
    if (identity->records)
        owner.records = *identity->records;
    if (!own_account_check_source(&error, owner.source, owner.sub)) {
        set_account_error(&login, error);
        return login;
    }
    if (!identity->records && !owner_find_records(&error, &owner, account)) {
        set_account_error(&login, error);
        return login;
    }
    if (owner_updated_record(&owner) && !owner_records_write_error())
        login.owner_change = OWNER_UPDATE;
    if (!match_account_of(own, identity->username))
        return login;
    if (!name_fits(&owner, &login))
        return login;

    login.own_account_error = NULL;
    uid_t uid = look_in_passwd(own, &login);
    /* getgrouplist() does not say when a source has failed. */
    if (uid != 0 && login.own_account_error && !nsswitch_groups_answer(own->member_of))
        login.own_account_is_unknown = true;
    if (!login.own_account_error || (login.own_account_is_missing && own->create))
        look_at_owner(config, &owner, &login);
    return login;
}

struct login own_account_assume(const struct config *config, const struct identity *identity, const char *account,
                                const char *service)
{
    const char *error = name_error(identity, account);

    (void)config;
    if (!error && text_is(account, "root"))
        error = "it has uid 0";
    return (struct login){.account = account, .service = service, .own_account_error = error};
}

bool own_account_find_names(struct error *error, const struct config *config, struct identity *identity,
                            const char *account)
{
    struct owner owner = owner_of_identity(identity);

    /*
     * For someone without a record, the search reads every record. A pod or a job has only one name, so it needs no
     * search.
     */
    if (!deny_names_users(config) || (is_named_by_sub(owner.source) && !owner.source->own_account))
        return true;
    if (!owner_find_records(error, &owner, account))
        return false;
    identity->recorded_names = owner_recorded_names(&owner);
    identity->records = XCOPY(owner.records);
    return true;
}

/*
 * This must not look in passwd. Otherwise a stranger could tell real accounts from those that the NSS module makes up.
 */
static bool could_be_made(const struct config *config, const char *account)
{
    struct account_template template;
    struct list sources;

    if (!template_source(config) || !template_read(&template) || provisional_name_error(account, template.listed))
        return false;
    if (!nsswitch_sources(IGNORE_ERROR, "passwd", &sources))
        return false;
    return text_is(sources.at[sources.count - 1], NSS_SERVICE);
}

bool own_account_has_owner(const struct config *config, const char *account)
{
    if (could_be_made(config, account))
        return true;
    FOR_EACH (const struct source *source, &config->sources)
        if (source->own_account && is_member(source->own_account, account))
            return true;
    return false;
}
