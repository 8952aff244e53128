/* Whether a person owns an account, can claim it, or can have it made. If not, what is in the way. */
#include "host/accounts/account_status.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <unistd.h>

#include "common/util/text.h"
#include "host/accounts/nsswitch.h"
#include "host/accounts/sudoers.h"
#include "host/accounts/template.h"
#include "host/policy/policy.h"

/* Advice for a person who cannot have an own account. */
#define BY_ROLE                                                                                                        \
    "an administrator can make an account with another name, and give you a role that lists it under accounts"

#define SUBUID_PATH "/etc/subuid"

/* An account that does not exist yet, or that useradd has not finished. */
struct new_account {
    const struct owner *owner;
    struct account_template template;
    struct account_plan *plan;
};

/* Rights that are given to a name. A new account with that name would inherit them from someone who left. */

static const char *find_in_sudoers(const char *name)
{
    const struct list rules = sudoers_read().rules;

    FOR_EACH (const struct sudoers_rule *rule, &rules)
        if (sudoers_rule_names(rule, name))
            return rule->file;
    return NULL;
}

/* Only /etc/group is searched. The members of an LDAP group, for example, are not this host's old accounts. */
static const char *find_in_groups(const char *name, gid_t own_group)
{
    FILE *file = fopen("/etc/group", "re");
    const char *place = NULL;

    if (!file)
        return NULL;
    for (const struct group *group; !place && (group = fgetgrent(file));)
        for (char **member = group->gr_mem; *member; member++)
            if (group->gr_gid != own_group && text_is(*member, name))
                place = xformat("the group %s in /etc/group", group->gr_name);
    fclose(file);
    return place;
}

/* A file of sudoers, or a group in /etc/group other than `own_group`, that has this name. Or NULL. */
static const char *find_old_rights(const char *name, gid_t own_group)
{
    const char *file = find_in_sudoers(name);

    return file ? file : find_in_groups(name, own_group);
}

/* Whether an account can be made: nothing has its name, its uid or its home, and it would inherit no rights. */

/*
 * Advises how to make the account by hand. The name must be plain. The command has --gid, or useradd would fail if a
 * group has that name, and would not put the account in memberOf.
 */
static bool advise_by_hand(struct error *error, const struct new_account *account)
{
    const struct own_account *own = account->owner->source->own_account;
    const char *name = account->plan->record.name, *group = own->member_of, *uid_option = "";
    const struct owner_record *old = account->plan->old;

    if (!old && (match_find(own, account->owner->username, name) != 0 || own->earlier_issuer))
        return ADVISE(error, BY_ROLE);
    if (old)
        uid_option = xformat(" --uid %u", old->uid);
    if (!provisional_name_is_plain(group))
        group = xformat("%u", account->template.gid);
    return ADVISE(error, "an administrator can run: useradd --create-home --shell %s%s --gid %s %s",
                  account->template.shell, uid_option, group, name);
}

static bool check_name(struct error *error, const struct new_account *account, const char *name)
{
    const char *cause = provisional_name_error(name, account->template.listed);
    const struct list listed = bytes_unpack(account->template.listed);

    if (!cause && getgrnam(name))
        cause = "a group has that name";
    if (!cause)
        return true;
    error_set(error, REASON_NO_ROLE, "it is never made at a login, because %s", cause);
    if (provisional_name_is_plain(name) && !list_has(&listed, name))
        return advise_by_hand(error, account);
    if (!provisional_name_error(text_lowercase(name), account->template.listed))
        return ADVISE(error, "an administrator can set lowercaseUsername: true on the issuer");
    return ADVISE(error, BY_ROLE);
}

/* Whether a range in /etc/subuid has the uid. The owner of a range can become any uid in it. */
static bool is_subordinate(uid_t uid)
{
    const struct list lines = file_read_lines(SUBUID_PATH);

    FOR_EACH (const char *line, &lines) {
        const struct list fields = text_split(line, ":");

        if (fields.count != 3)
            continue;

        unsigned long first = strtoul(fields.at[1], NULL, 0), count = strtoul(fields.at[2], NULL, 0);
        if (uid >= first && uid - first < count)
            return true;
    }
    return false;
}

static bool check_uid(struct error *error, const struct new_account *account)
{
    const struct owner_record *record = &account->plan->record, *old = account->plan->old;
    struct list records = {0};
    const char *holder;

    if (!nsswitch_find_account(error, record->name, record->uid, &holder))
        return false;
    if (!(old && old->uid == record->uid) && !owner_records_read_all(error, &records, NULL))
        return false;

    const struct owner_record *same_uid = owner_records_find_uid(&records, record->uid);
    if (holder && text_is_any_case(holder, record->name))
        return FAIL(error, REASON_UNAVAILABLE, "a passwd source has the account \"%s\", but getpwnam does not", holder);
    if (holder)
        error_set(error, REASON_NO_ROLE, "its uid %u is taken by another account", record->uid);
    else if (is_subordinate(record->uid))
        error_set(error, REASON_NO_ROLE, "its uid %u is taken by a range in " SUBUID_PATH, record->uid);
    else if (same_uid && !text_is(same_uid->name, record->name))
        error_set(error, REASON_NO_ROLE, "its uid %u is taken by an earlier account in " OWNERS_DIRECTORY, record->uid);
    else
        return true;
    return advise_by_hand(error, account);
}

/* The same person's old home is not in the way, as after a crash or on a rebuilt host. */
static bool check_home(struct error *error, const struct account_plan *plan)
{
    struct stat status;

    if (lstat(plan->home, &status) != 0) {
        if (errno == ENOENT)
            return true;
        return FAIL(error, REASON_UNAVAILABLE, "cannot look at %s: %s", plan->home, strerror(errno));
    }
    if (plan->old && plan->old->uid == plan->record.uid && S_ISDIR(status.st_mode) && status.st_uid == plan->record.uid)
        return true;
    error_set(error, REASON_NO_ROLE, "its home directory %s is taken", plan->home);
    return ADVISE(error, "an administrator can move that away");
}

/* An owner who comes back may keep the rights that name their account. */
static bool check_rights(struct error *error, const struct new_account *account)
{
    const struct account_plan *plan = account->plan;

    if (plan->old)
        return true;

    const char *place = find_old_rights(plan->record.name, plan->gid);
    if (!place)
        return true;
    error_set(error, REASON_NO_ROLE,
              "%s has that name, perhaps for someone who left. Remove it there, unless it is meant", place);
    return advise_by_hand(error, account);
}

static bool check_can_make(struct error *error, const struct owner *owner, uid_t uid)
{
    const struct own_account *own = owner->source->own_account;
    const char *cause = owner_records_write_error();

    if (!own->create) {
        const char *state = "this account was removed";

        if (uid != 0)
            state = "useradd did not finish this account";
        error_set(error, REASON_UNAVAILABLE, "%s, and ownAccount.create is now false", state);
        return ADVISE(error, "set create, or remove the account with userdel, release it, and make it by hand");
    }
    if (!cause)
        return true;
    error_set(error, REASON_NO_ROLE, "it has yet to be made, and %s", cause);
    if (geteuid() != 0)
        error_advise(error, "log in with ssh first");
    return false;
}

/* Completes a plan whose `old` and `record` are set. `uid` is that of an unfinished account, or 0 for a missing one. */
static bool plan_new_account(struct error *error, const struct config *config, const struct owner *owner,
                             const char *name, uid_t uid, struct account_plan *plan)
{
    struct new_account account = {.owner = owner, .plan = plan};

    if (!check_can_make(error, owner, uid))
        return false;
    if (!template_from_config(error, config, &account.template))
        return false;
    if (!check_name(error, &account, name))
        return false;
    if (!owner->sub) {
        error_set(error, REASON_NO_ROLE, "the token has no \"sub\", and a new account's owner must have one");
        return advise_by_hand(error, &account);
    }
    plan->record.uid = uid ? uid : provisional_uid(&account.template, name);
    if (plan->old && plan->old->is_finished && plan->old->uid != plan->record.uid) {
        error_set(error, REASON_NO_ROLE, "it was removed, and a login would not give it the uid of your old files");
        return advise_by_hand(error, &account);
    }
    plan->record.was_created = true;
    plan->record.is_finished = false;
    plan->record.lock = (struct account_lock){0};
    plan->home = xformat("%s/%s", account.template.home_base, name);
    plan->shell = account.template.shell;
    plan->gid = account.template.gid;
    if (uid != 0)
        return true;
    if (!check_uid(error, &account))
        return false;
    if (!check_home(error, plan))
        return false;
    return check_rights(error, &account);
}

/*
 * Whether a login would give this name this uid. An account with such a uid and no record was made by a login, and has
 * been released since.
 */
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
    if (has_uid_of_name(own, name, uid))
        return true;
    FOR_EACH (const char *file, &unreadable) {
        const char *path = xformat(OWNERS_DIRECTORY "/%s", file);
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
    if (old && !check_record(error, owner, old, name))
        return ACCOUNT_REFUSED;
    if (!old && !check_claim(error, owner, name, uid != 0))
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
    if (uid != 0 && out->record.is_finished) {
        if (old && old->sub)
            return ACCOUNT_THEIRS;
        return ACCOUNT_TO_CLAIM;
    }
    if (!plan_new_account(error, config, owner, name, uid, out))
        return ACCOUNT_REFUSED;
    return ACCOUNT_TO_MAKE;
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
    /* Another login may have made the account just now. Its files would then have looked like someone else's. */
    uid = find_uid(name);
    if (uid == 0)
        return ACCOUNT_REFUSED;
    return find_status(error, config, owner, name, uid, out);
}
