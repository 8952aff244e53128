/* What an account's name is to one person: it is theirs, they can claim it, it can be made for them, or something is in
 * the way. */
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

/* Rights that are given to a name, and that a new account of that name would inherit from someone who left. */

static const char *find_in_sudoers(const char *name)
{
    const struct list rules = sudoers_read().rules;

    for (size_t i = 0; i < rules.count; i++)
        if (sudoers_rule_names(rules.at[i], name))
            return ((const struct sudoers_rule *)rules.at[i])->file;
    return NULL;
}

/* A directory's groups are not searched. Their members are not this host's old accounts. */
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
static const char *old_rights_find(const char *name, gid_t own_group)
{
    const char *file = find_in_sudoers(name);

    return file ? file : find_in_groups(name, own_group);
}

/* Whether an account can be made: nothing has its name, its uid or its home, and it would inherit no rights. */

/* Advice for a person who cannot have an own account. */
#define BY_ROLE                                                                                                        \
    "an administrator can make an account with another name, and give you a role that lists it under accounts"

#define SUBUID_PATH "/etc/subuid"

struct vacancy {
    const struct owner *owner;
    struct account_template template;
    struct account_plan *plan;
};

/* For a plain name. Without --gid, useradd fails if a group has that name, and the account is not in memberOf. */
static bool advise_by_hand(struct error *error, const struct vacancy *vacancy)
{
    const struct own_account *own = vacancy->owner->source->own_account;
    const char *name = vacancy->plan->record.name, *group = own->member_of;
    const struct owner_record *old = vacancy->plan->old;

    if (!old && (match_find(own, vacancy->owner->username, name) != 0 || own->earlier_issuer))
        return ADVISE(error, BY_ROLE);
    if (!provisional_name_is_plain(group))
        group = xformat("%u", vacancy->template.gid);
    return ADVISE(error, "an administrator can run: useradd --create-home --shell %s%s --gid %s %s",
                  vacancy->template.shell, old ? xformat(" --uid %u", old->uid) : "", group, name);
}

static bool check_name(struct error *error, const struct vacancy *vacancy, const char *name)
{
    const char *cause = provisional_name_error(name, vacancy->template.listed);
    const struct list listed = bytes_unpack(vacancy->template.listed);

    if (!cause && getgrnam(name))
        cause = "a group has that name";
    if (!cause)
        return true;
    error_set(error, REASON_NO_ROLE, "it is never made at a login, because %s", cause);
    if (provisional_name_is_plain(name) && !list_has(&listed, name))
        return advise_by_hand(error, vacancy);
    if (!provisional_name_error(text_lowercase(name), vacancy->template.listed))
        return ADVISE(error, "an administrator can set lowercaseUsername: true on the issuer");
    return ADVISE(error, BY_ROLE);
}

/* The owner of such a range can become any uid in it. */
static bool is_subordinate(uid_t uid)
{
    const struct list lines = file_read_lines(SUBUID_PATH);

    for (size_t i = 0; i < lines.count; i++) {
        const struct list fields = text_split(lines.at[i], ":");

        if (fields.count != 3)
            continue;

        unsigned long first = strtoul(fields.at[1], NULL, 0), count = strtoul(fields.at[2], NULL, 0);
        if (uid >= first && uid - first < count)
            return true;
    }
    return false;
}

static bool check_uid(struct error *error, const struct vacancy *vacancy)
{
    const struct owner_record *record = &vacancy->plan->record, *old = vacancy->plan->old;
    struct list records = {0};
    const char *holder;

    if (!nsswitch_find_account(error, record->name, record->uid, &holder))
        return false;
    if (!(old && old->uid == record->uid) && !owner_records_read_all(error, &records, NULL))
        return false;

    const struct owner_record *earlier = owner_records_find_uid(&records, record->uid);
    if (holder && text_is_any_case(holder, record->name))
        return FAIL(error, REASON_UNAVAILABLE, "a passwd source has the account \"%s\", but getpwnam does not", holder);
    if (holder)
        error_set(error, REASON_NO_ROLE, "its uid %u is taken by another account", record->uid);
    else if (is_subordinate(record->uid))
        error_set(error, REASON_NO_ROLE, "its uid %u is taken by a range in " SUBUID_PATH, record->uid);
    else if (earlier && !text_is(earlier->name, record->name))
        error_set(error, REASON_NO_ROLE, "its uid %u is taken by an earlier account in " OWNERS_DIRECTORY, record->uid);
    else
        return true;
    return advise_by_hand(error, vacancy);
}

/* The same person's old home is not in the way, as after a crash or on a rebuilt host. */
static bool check_home(struct error *error, const struct account_plan *plan)
{
    struct stat status;

    if (lstat(plan->home, &status) != 0)
        return errno == ENOENT || FAIL(error, REASON_UNAVAILABLE, "cannot look at %s: %s", plan->home, strerror(errno));
    if (plan->old && plan->old->uid == plan->record.uid && S_ISDIR(status.st_mode) && status.st_uid == plan->record.uid)
        return true;
    error_set(error, REASON_NO_ROLE, "its home directory %s is taken", plan->home);
    return ADVISE(error, "an administrator can move that away");
}

/* What names the account of an owner who comes back was meant for that owner. */
static bool check_rights(struct error *error, const struct vacancy *vacancy)
{
    const struct account_plan *plan = vacancy->plan;
    const char *place = plan->old ? NULL : old_rights_find(plan->record.name, plan->gid);

    if (!place)
        return true;
    error_set(error, REASON_NO_ROLE,
              "%s has that name, perhaps for someone who left. Remove it there, unless it is meant", place);
    return advise_by_hand(error, vacancy);
}

static bool check_can_make(struct error *error, const struct owner *owner, uid_t uid)
{
    const struct own_account *own = owner->source->own_account;
    const char *cause = owner_records_write_error();

    if (!own->create) {
        error_set(error, REASON_UNAVAILABLE, "%s, and ownAccount.create is now false",
                  uid ? "useradd did not finish this account" : "this account was removed");
        return ADVISE(error, "set create, or remove the account with userdel, release it, and make it by hand");
    }
    if (!cause)
        return true;
    error_set(error, REASON_NO_ROLE, "it has yet to be made, and %s", cause);
    return geteuid() != 0 && ADVISE(error, "log in with ssh first");
}

/* Completes a plan whose `old` and `record` are set. `uid` is that of an unfinished account, or 0 for a missing one. */
static bool vacancy_plan(struct error *error, const struct config *config, const struct owner *owner, const char *name,
                         uid_t uid, struct account_plan *plan)
{
    struct vacancy vacancy = {.owner = owner, .plan = plan};

    if (!check_can_make(error, owner, uid) || !template_from_config(error, config, &vacancy.template) ||
        !check_name(error, &vacancy, name))
        return false;
    if (!owner->sub) {
        error_set(error, REASON_NO_ROLE, "the token has no \"sub\", and a new account's owner must have one");
        return advise_by_hand(error, &vacancy);
    }
    plan->record.uid = uid ? uid : provisional_uid(&vacancy.template, name);
    if (plan->old && plan->old->is_finished && plan->old->uid != plan->record.uid) {
        error_set(error, REASON_NO_ROLE, "it was removed, and a login would not give it the uid of your old files");
        return advise_by_hand(error, &vacancy);
    }
    plan->record.was_created = true;
    plan->record.is_finished = false;
    plan->record.lock = (struct account_lock){0};
    plan->home = xformat("%s/%s", vacancy.template.home_base, name);
    plan->shell = vacancy.template.shell;
    plan->gid = vacancy.template.gid;
    return uid || (check_uid(error, &vacancy) && check_home(error, plan) && check_rights(error, &vacancy));
}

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
