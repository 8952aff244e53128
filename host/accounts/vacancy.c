#include "host/accounts/vacancy.h"

#include <errno.h>
#include <grp.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/util/text.h"
#include "host/accounts/nsswitch.h"
#include "host/accounts/old_rights.h"
#include "host/accounts/template.h"
#include "host/policy/match.h"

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

bool vacancy_plan(struct error *error, const struct config *config, const struct owner *owner, const char *name,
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
