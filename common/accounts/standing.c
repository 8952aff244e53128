#include "common/accounts/standing.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/accounts/nsswitch.h"
#include "common/accounts/template.h"
#include "common/base/text.h"

#define SUBUID_PATH "/etc/subuid"
#define BY_HAND "an administrator can make the account by hand, with useradd"

/* issuerAliases are other names of one issuer, so the tie holds when issuerUrl moves there. */
static bool is_theirs(const struct tie *tie, const struct applicant *applicant)
{
    return text_is(tie->sub, applicant->sub) &&
           (text_is(tie->issuer, applicant->issuer) || list_has(&applicant->source->issuers, tie->issuer));
}

enum standing standing_of_existing(struct error *error, const struct applicant *applicant, const char *name, uid_t uid)
{
    const struct tie *tie;

    if (!tie_read(error, name, &tie))
        return STANDING_REFUSED;
    if (!tie || tie->uid != uid)
        return STANDING_HAND_MADE;
    if (is_theirs(tie, applicant))
        return tie->is_finished ? STANDING_THEIRS : STANDING_TO_MAKE;
    error_set(error, REASON_NO_ROLE, "it was made for someone with another issuer or \"sub\"");
    error_advise(error,
                 "to release the name, an administrator runs \"userdel -r %s\", and removes the other old files, which "
                 "\"find / -uid %u\" lists",
                 name, uid);
    return STANDING_REFUSED;
}

static bool check_name(struct error *error, const struct config *config, const char *name)
{
    const char *cause = provisional_name_error(name, template_listed(config));

    if (!cause && getgrnam(name))
        cause = "a group has that name";
    if (!cause)
        return true;
    error_set(error, REASON_NO_ROLE, "it is never made at a login, because %s", cause);
    return ADVISE(error, BY_HAND);
}

/* The owner of such a range can become any uid in it. */
static bool is_subordinate(uid_t uid)
{
    const char *text = file_read_text(IGNORE_ERROR, file_open_any, SUBUID_PATH);
    const struct list lines = text_split(text ? text : "", "\n");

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

static bool check_uid(struct error *error, const char *name, uid_t uid)
{
    const char *holder;
    bool is_tied;

    if (!nsswitch_find_account(error, name, uid, &holder) || !tie_find_uid(error, name, uid, &is_tied))
        return false;
    if (holder && text_is_any_case(holder, name))
        return FAIL(error, REASON_UNAVAILABLE, "a passwd source has the account \"%s\", but getpwnam does not", holder);
    if (holder)
        error_set(error, REASON_NO_ROLE, "its uid %u is taken by another account", uid);
    else if (is_subordinate(uid))
        error_set(error, REASON_NO_ROLE, "its uid %u is taken by a range in " SUBUID_PATH, uid);
    else if (is_tied)
        error_set(error, REASON_NO_ROLE, "its uid %u is taken by an earlier account in " TIE_DIRECTORY, uid);
    else
        return true;
    return ADVISE(error, BY_HAND);
}

/* What a useradd that was cut short left for the same person is not in the way. */
static bool check_home_is_free(struct error *error, const struct new_account *account, bool is_retry)
{
    struct stat status;

    if (lstat(account->home, &status) != 0)
        return errno == ENOENT ||
               FAIL(error, REASON_UNAVAILABLE, "cannot look at %s: %s", account->home, strerror(errno));
    if (is_retry && S_ISDIR(status.st_mode) && status.st_uid == account->tie.uid)
        return true;
    error_set(error, REASON_NO_ROLE, "its home directory %s is taken", account->home);
    return ADVISE(error, "an administrator can move that away, or make the account by hand, with useradd");
}

static bool plan_account(struct error *error, const struct config *config, const struct applicant *applicant,
                         const char *name, struct new_account *out)
{
    struct account_template template;

    if (!applicant->issuer || !applicant->sub) {
        error_set(error, REASON_NO_ROLE, "the token has no \"sub\", and a new account must be tied to one");
        return ADVISE(error, BY_HAND);
    }
    if (geteuid() != 0) {
        error_set(error, REASON_NO_ROLE, "it has yet to be made, and this program does not run as root");
        return ADVISE(error, "log in with ssh first");
    }
    if (!check_name(error, config, name) || !template_from_config(error, config, &template))
        return false;
    *out = (struct new_account){name,
                                xformat("%s/%s", template.home_base, name),
                                template.shell,
                                template.gid,
                                {applicant->issuer, applicant->sub, provisional_uid(&template, name)}};
    return true;
}

static bool is_vacant(struct error *error, const struct applicant *applicant, const struct new_account *account)
{
    const struct tie *tie;

    if (!check_uid(error, account->name, account->tie.uid) || !tie_read(error, account->name, &tie))
        return false;
    return check_home_is_free(error, account, tie && !tie->is_finished && is_theirs(tie, applicant));
}

enum standing standing_of_name(struct error *error, const struct config *config, const struct applicant *applicant,
                               const char *name, struct new_account *out)
{
    const struct passwd *entry = getpwnam(name);

    if (!entry) {
        if (plan_account(error, config, applicant, name, out) && is_vacant(error, applicant, out))
            return STANDING_TO_MAKE;
        entry = getpwnam(name); /* what is in the way may be the work of another login, just now */
    }
    if (!entry)
        return STANDING_REFUSED;

    uid_t uid = entry->pw_uid;
    enum standing standing = standing_of_existing(error, applicant, name, uid);
    if (standing != STANDING_TO_MAKE)
        return standing;
    if (!plan_account(error, config, applicant, name, out))
        return STANDING_REFUSED;
    out->tie.uid = uid;
    return STANDING_TO_MAKE;
}
