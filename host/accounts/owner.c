#include "host/accounts/owner.h"

#include <math.h>
#include <pwd.h>

#include "common/util/json.h"
#include "host/accounts/template.h"
#include "host/policy/match.h"

enum {
    SAME_MOMENT_SECONDS = 15 /* a login takes some seconds, and clocks differ */
};

struct owner owner_of_identity(const struct identity *identity)
{
    const struct source *source = identity->source;
    const json_t *issued = json_object_get(identity->claims, "iat");

    return (struct owner){
        .source = source,
        .issuer = source->issuer_url ? source->issuer_url
                                     : json_filled_text(identity->claims, "iss"), /* see recorded_identity() */
        .username = identity->username,
        .sub = json_filled_text(identity->claims, "sub"),
        .token_time = json_is_number(issued) ? json_number_value(issued) : INFINITY,
    };
}

/* issuerAliases are other names of one issuer, so a record holds when issuerUrl moves there. */
static bool is_about(const struct owner_record *record, const struct owner *owner)
{
    if (!text_is(record->issuer, owner->issuer) && !list_has(&owner->source->issuers, record->issuer))
        return false;
    if (record->sub)
        return text_is(record->sub, owner->sub);
    return text_is(owner_record_latest_name(record, NULL), owner->username);
}

bool owner_has_record(const struct owner *owner, const struct owner_record *record)
{
    const struct owner_record *first = owner->records.count ? owner->records.at[0] : NULL;

    return is_about(record, owner) && (record->sub || !first || !first->sub);
}

static void choose_records(struct owner *owner, const struct list *records)
{
    struct list with_sub = {0}, released = {0};

    for (size_t i = 0; i < records->count; i++) {
        const struct owner_record *record = records->at[i];

        if (is_about(record, owner))
            list_add(record->sub ? &with_sub : &released, record);
    }
    owner->records = with_sub.count ? with_sub : released;
}

/* A record gets a username and a sub only while it is its owner's only record. So no other has to be read. */
static bool find_only_record(struct owner *owner, const char *name)
{
    const struct owner_record *record;

    if (!name || !owner_record_read(IGNORE_ERROR, name, &record) || !record)
        return false;
    if (!record->username || !record->sub || !is_about(record, owner))
        return false;
    list_add(&owner->records, record);
    return true;
}

bool owner_find_records(struct error *error, struct owner *owner, const char *account)
{
    struct list all = {0};

    owner->records = (struct list){0};
    if (find_only_record(owner, account) ||
        find_only_record(owner, match_account_of(owner->source->own_account, owner->username)))
        return true;
    if (!owner_records_read_all(error, &all, NULL))
        return false;
    choose_records(owner, &all);
    return true;
}

struct list owner_recorded_names(const struct owner *owner)
{
    struct list names = {0};

    for (size_t i = 0; i < owner->records.count; i++) {
        const struct owner_record *record = owner->records.at[i];
        const char *first = owner_record_first_name(record, owner->source);

        if (first)
            list_add(&names, first);
        if (record->latest_username)
            list_add(&names, record->latest_username);
    }
    return names;
}

/* From a `sub`, or from the username of a released record, to a list of records. */
const struct map *owner_index_make(void)
{
    struct map *index = map_new();
    struct list all = {0};

    owner_records_read_all(IGNORE_ERROR, &all, NULL);
    for (size_t i = 0; i < all.count; i++) {
        const struct owner_record *record = all.at[i];

        list_add(map_list(index, record->sub ? record->sub : owner_record_latest_name(record, NULL)), record);
    }
    return index;
}

struct list owner_index_names(const struct map *index, const struct identity *identity)
{
    struct owner owner = owner_of_identity(identity);
    const struct list *records = owner.sub ? map_get(index, owner.sub) : NULL;

    if (!records)
        records = map_get(index, owner.username);
    if (records)
        choose_records(&owner, records);
    return owner_recorded_names(&owner);
}

const struct owner_record *owner_updated_record(const struct owner *owner)
{
    const struct owner_record *old = owner->records.count == 1 ? owner->records.at[0] : NULL;

    if (!old || !old->sub)
        return NULL;

    struct owner_record *record = XCOPY(*old);
    record->name = owner_record_account(old, owner->source);
    if (text_is(record->name, old->name) && text_is(owner_record_latest_name(old, NULL), owner->username))
        return NULL;
    /* A token from before the last change of address must not undo it. */
    if (old->latest_username && owner->token_time < (double)(owner_record_time(old->name) - SAME_MOMENT_SECONDS))
        return NULL;
    if (!old->username && match_find(owner->source->own_account, owner->username, old->name) >= 0)
        record->username = owner->username;
    else
        record->username = owner_record_first_name(old, owner->source);
    record->latest_username = text_is(record->username, owner->username) ? NULL : owner->username;
    return record;
}

/* Two sources may have one issuer. Then the username decides. */
const struct source *owner_record_source(const struct config *config, const struct owner_record *record)
{
    const char *username = owner_record_latest_name(record, NULL);
    const struct source *found = NULL;

    for (size_t i = 0; i < config->sources.count; i++) {
        const struct source *source = config->sources.at[i];

        if (!list_has(&source->issuers, record->issuer))
            continue;
        if (username ? match_account_of(source->own_account, username) != NULL : source == template_source(config))
            return source;
        if (!found || (!found->own_account && source->own_account))
            found = source;
    }
    return found;
}

/* 0.2.0 recorded no username. But it had only one pattern, and named the account by that. */
const char *owner_record_first_name(const struct owner_record *record, const struct source *source)
{
    if (record->username)
        return record->username;
    if (record->lock.username || !source || !source->own_account)
        return record->lock.username;
    return match_username_of(source->own_account, record->name);
}

const char *owner_record_latest_name(const struct owner_record *record, const struct source *source)
{
    return record->latest_username ? record->latest_username : owner_record_first_name(record, source);
}

static bool has_account(const char *name, uid_t uid)
{
    const struct passwd *entry = getpwnam(name);

    return entry && entry->pw_uid == uid;
}

const char *owner_record_account(const struct owner_record *record, const struct source *source)
{
    const struct own_account *own = source ? source->own_account : NULL;
    const struct owner_record *other;

    if (!own || record->uid < own->uid_range.first || record->uid > own->uid_range.last)
        return record->name;

    const struct passwd *entry = getpwuid(record->uid);
    if (!entry || text_is(entry->pw_name, record->name))
        return record->name;

    /* useradd gives out the uid of a removed account again, which looks like a rename. */
    const char *name = xformat("%s", entry->pw_name);
    if (record->uid <= template_useradd_last_uid() || has_account(record->name, record->uid))
        return record->name;
    return owner_record_read(IGNORE_ERROR, name, &other) && !other ? name : record->name;
}

bool owner_record_matches_passwd(struct error *error, const struct owner_record *record, const char *account)
{
    const struct passwd *entry = getpwnam(account);

    if (entry && entry->pw_uid == record->uid)
        return true;
    if (!entry)
        entry = getpwuid(record->uid);
    if (!entry)
        return true;
    error_set(error, REASON_NO_ROLE, "the owner's record is for %s with the uid %u, but passwd has %s with the uid %u",
              record->name, record->uid, entry->pw_name, entry->pw_uid);
    return ADVISE(error, "an administrator can undo that change, or run: pam-k8s-oidc accounts release %s",
                  record->name);
}
