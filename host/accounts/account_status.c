#include "host/accounts/account_status.h"

#include <pwd.h>
#include <sys/stat.h>

#include "host/accounts/template.h"
#include "host/accounts/vacancy.h"
#include "host/policy/match.h"

/* Whether a login would give this name this uid. Such an account was made by one, and has been released since. */
static bool has_uid_of_name(const struct own_account *own, const char *name, uid_t uid)
{
    const struct account_template range = {.first_uid = own->uid_range.first, .last_uid = own->uid_range.last};

    return own->create && uid == provisional_uid(&range, name) && uid > template_useradd_last_uid();
}

/* The record that has the account's name, or else its uid. `uid` is 0 for an account that is missing. */
static bool find_record(struct error *error, const struct own_account *own, const char *name, uid_t uid,
                        const struct owner_record **out)
{
    struct list all = {0}, unreadable = {0};

    if (!owner_record_read(error, name, out))
        return false;
    if (*out || uid == 0)
        return true;
    if (!owner_records_read_all(error, &all, &unreadable))
        return false;
    *out = owner_records_find_uid(&all, uid);

    if (*out || uid < own->uid_range.first || uid > own->uid_range.last || uid <= template_useradd_last_uid())
        return true;
    for (size_t i = 0; i < unreadable.count && !has_uid_of_name(own, name, uid); i++) {
        const char *path = xformat(OWNERS_DIRECTORY "/%s", (const char *)unreadable.at[i]);
        struct stat status;

        if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
            continue;
        error_set(error, REASON_UNAVAILABLE, "it may have been renamed, and its record be %s, which cannot be read",
                  path);
        return ADVISE(error, "repair or remove that file");
    }
    return true;
}

static bool check_record(struct error *error, const struct owner *owner, const struct owner_record *record,
                         const char *name)
{
    const char *account = owner_record_account(record, owner->source);

    if (!owner_record_matches_passwd(error, record, account))
        return false;
    if (!text_is(account, name) && text_is(record->name, name))
        return FAIL(error, REASON_NO_ROLE,
                    "an account of that name was renamed to %s, and keeps the name until its owner logs in", account);
    if (!text_is(account, name))
        return FAIL(error, REASON_NO_ROLE, "it has the same uid as the own account %s", account);
    if (owner_has_record(owner, record))
        return true;
    error_set(error, REASON_NO_ROLE, "it belongs to someone with another issuer or \"sub\"");
    return ADVISE(error, "to give it to a new owner, an administrator runs: pam-k8s-oidc accounts release %s", name);
}

/* For an account without a record. */
static bool check_claim(struct error *error, const struct owner *owner, const char *name, bool exists)
{
    const struct own_account *own = owner->source->own_account;
    int pattern = match_find(own, owner->username, name);

    if (owner->records.count)
        return FAIL(error, REASON_NO_ROLE, "you have the account %s, and nobody gets a second one",
                    owner_record_account(owner->records.at[0], owner->source));
    if (pattern < 0)
        return FAIL(error, REASON_NO_ROLE, "by ownAccount's match it is not yours");
    if (exists && pattern > 0)
        error_set(error, REASON_NO_ROLE, "it has no owner yet, and only the first pattern of match may claim it");
    else if (exists && own->earlier_issuer)
        error_set(error, REASON_NO_ROLE, "it has no owner yet, and the issuer \"%s\" has the same memberOf",
                  own->earlier_issuer);
    else
        return true;
    return ADVISE(error, BY_ROLE);
}

static enum account_status find_status(struct error *error, const struct config *config, const struct owner *owner,
                                       const char *name, uid_t uid, struct account_plan *out)
{
    const struct owner_record *old;

    if (!find_record(error, owner->source->own_account, name, uid, &old))
        return ACCOUNT_REFUSED;
    if (old ? !check_record(error, owner, old, name) : !check_claim(error, owner, name, uid != 0))
        return ACCOUNT_REFUSED;

    *out = (struct account_plan){
        .old = old,
        .record = {.name = name, .username = owner->username, .uid = uid, .is_finished = true},
    };
    if (old)
        out->record = *old;
    else
        out->record.was_created = has_uid_of_name(owner->source->own_account, name, uid);
    out->record.issuer = owner->issuer;
    out->record.sub = owner->sub;
    if (uid != 0 && out->record.is_finished)
        return old && old->sub ? ACCOUNT_THEIRS : ACCOUNT_TO_CLAIM;
    return vacancy_plan(error, config, owner, name, uid, out) ? ACCOUNT_TO_MAKE : ACCOUNT_REFUSED;
}

static uid_t find_uid(const char *name)
{
    const struct passwd *entry = getpwnam(name);

    return entry ? entry->pw_uid : 0;
}

enum account_status account_status(struct error *error, const struct config *config, const struct owner *owner,
                                   const char *name, struct account_plan *out)
{
    uid_t uid = find_uid(name);
    enum account_status status = find_status(error, config, owner, name, uid, out);

    if (status != ACCOUNT_REFUSED || uid != 0)
        return status;
    uid = find_uid(name); /* What was in the way may be the work of another login, just now. */
    return uid ? find_status(error, config, owner, name, uid, out) : ACCOUNT_REFUSED;
}
