/* The owners' records: reading and writing them, and which account in passwd each is about. */
#include "host/accounts/owner.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#include "common/nolibs/bounds.h"
#include "common/nolibs/provisional.h"
#include "common/util/file.h"
#include "common/util/json.h"
#include "common/util/safe_path.h"
#include "host/accounts/template.h"
#include "host/cache/run_directory.h"
#include "host/policy/policy.h"

enum {
    SAME_MOMENT_SECONDS = 15 /* a login takes some seconds, and clocks differ */
};

/* Reading and writing */

struct bytes owner_record_encode(const struct owner_record *record)
{
    const struct account_lock *lock = &record->lock;
    json_t *object = json_object();

    json_set_text(object, "issuer", record->issuer);
    json_set_text(object, "sub", record->sub);
    json_set_text(object, "username", record->username);
    json_set_text(object, "latestUsername", record->latest_username);
    json_object_set_new(object, "uid", json_integer(record->uid));
    json_object_set_new(object, "created", json_boolean(record->was_created));
    json_object_set_new(object, "finished", json_boolean(record->is_finished));
    if (lock->config) {
        json_t *locked = json_pack("{sI sb}", "expiry", (json_int_t)lock->expiry, "linger", lock->had_linger);

        json_set_text(locked, "config", lock->config);
        json_set_text(locked, "username", lock->username);
        json_object_set_new(object, "locked", locked);
    }
    return bytes_of(xformat("%s\n", json_show(object)));
}

struct owner_record *owner_record_decode(struct error *error, struct bytes text, const char *what)
{
    const json_t *object = json_read_object(error, text, REASON_UNAVAILABLE, what);

    if (!object)
        return NULL;

    const json_t *finished = json_object_get(object, "finished"), *locked = json_object_get(object, "locked");
    json_int_t uid = json_integer_value(json_object_get(object, "uid"));
    struct owner_record *record = XCOPY((struct owner_record){
        .issuer = json_filled_text(object, "issuer"),
        .sub = json_filled_text(object, "sub"),
        .username = json_filled_text(object, "username"),
        .latest_username = json_filled_text(object, "latestUsername"),
        .uid = (uid_t)uid,
        .was_created = !json_is_false(json_object_get(object, "created")),
        .is_finished = json_is_true(finished),
        .lock = {.config = json_filled_text(locked, "config"),
                 .username = json_filled_text(locked, "username"),
                 .expiry = json_integer_value(json_object_get(locked, "expiry")),
                 .had_linger = json_is_true(json_object_get(locked, "linger"))},
    });
    /* A `sub` of another type is a mistake in an edit. It must not count as released. */
    bool is_released = !json_object_get(object, "sub");
    bool names_owner = record->sub || (is_released && record->username);

    if (record->issuer && names_owner && uid > 0 && uid < UINT32_MAX && json_is_boolean(finished))
        return record;
    error_set(error, REASON_UNAVAILABLE, "%s needs an issuer, a sub, a uid and \"finished\"", what);
    return NULL;
}

static bool is_file_name(const char *name)
{
    return *name && *name != '.' && !strchr(name, '/') && strlen(name) <= NAME_MAX;
}

static const char *path_of(const char *name)
{
    return xformat(OWNERS_DIRECTORY "/%s", name);
}

static const struct owner_record *read_record(struct error *error, const char *name)
{
    const char *path = path_of(name);
    struct owner_record *record = NULL;
    struct bytes text;

    if (file_read(error, file_open_safe, path, MAX_FILE_BYTES, &text))
        record = owner_record_decode(error, bytes_without_bom(text), path);
    if (record)
        record->name = name;
    else
        error->reason = REASON_UNAVAILABLE;
    return record;
}

bool owner_record_read(struct error *error, const char *name, const struct owner_record **out)
{
    struct stat status;

    *out = NULL;
    if (!is_file_name(name) || (lstat(path_of(name), &status) != 0 && errno == ENOENT))
        return true;
    *out = read_record(error, name);
    return *out != NULL;
}

static bool list_names(struct error *error, struct list *out)
{
    DIR *listing = opendir(OWNERS_DIRECTORY);
    const struct dirent *entry;

    if (!listing && errno == ENOENT)
        return true;
    if (!listing)
        return FAIL(error, REASON_UNAVAILABLE, "cannot open " OWNERS_DIRECTORY ": %s", strerror(errno));
    for (errno = 0; (entry = readdir(listing)); errno = 0)
        if (is_file_name(entry->d_name))
            list_add(out, xformat("%s", entry->d_name));

    int code = errno;
    closedir(listing);
    list_sort(out);
    if (code)
        return FAIL(error, REASON_UNAVAILABLE, "cannot list " OWNERS_DIRECTORY ": %s", strerror(code));
    return true;
}

bool owner_records_read_all(struct error *error, struct list *out, struct list *unreadable)
{
    struct list names = {0};

    if (!list_names(error, &names))
        return false;
    /* Otherwise one wrong mode would make every record look like a stray file. */
    if (names.count && safe_path_check_listing(error, OWNERS_DIRECTORY) != PATH_SAFE) {
        error->reason = REASON_UNAVAILABLE;
        return false;
    }
    FOR_EACH (const char *name, &names) {
        const struct owner_record *record = read_record(IGNORE_ERROR, name);

        if (record)
            list_add(out, record);
        else if (unreadable)
            list_add(unreadable, name);
    }
    return true;
}

/* When a record was last written, in seconds since 1970. */
static int64_t record_time(const char *name)
{
    struct stat status;

    if (stat(path_of(name), &status) != 0)
        return 0;
    return status.st_mtime;
}

const struct owner_record *owner_records_find_uid(const struct list *records, uid_t uid)
{
    FOR_EACH (const struct owner_record *record, records)
        if (record->uid == uid)
            return record;
    return NULL;
}

const char *owner_records_write_error(void)
{
    if (geteuid() != 0)
        return "this program does not run as root";
    if (eaccess(OWNERS_DIRECTORY, W_OK) == 0 || (errno == ENOENT && eaccess("/etc", W_OK) == 0))
        return NULL;
    return xformat(OWNERS_DIRECTORY " cannot be written (%s)", strerror(errno));
}

/* The lock is not on the directory, where any user could hold it. */
int owner_records_lock(struct error *error, int64_t wait_ms)
{
    return run_directory_lock_file(error, TEMPLATE_NAME ".lock", wait_ms);
}

static bool sync_directory(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool synced = fd >= 0 && fsync(fd) == 0;

    if (fd >= 0)
        close(fd);
    return synced;
}

bool owner_record_write(struct error *error, const struct owner_record *record)
{
    int directory;

    if (!is_file_name(record->name))
        return FAIL(error, REASON_NO_ROLE, "an account whose name starts with \".\" or has a \"/\" can have no owner");
    if (safe_path_open_directory(error, OWNERS_DIRECTORY, true, &directory) != PATH_SAFE)
        return false;

    /* The directory may be new. An application that is not root, such as PostgreSQL, must be able to read the file. */
    bool written =
        sync_directory("/etc") && file_replace(directory, record->name, 0644, owner_record_encode(record), true);
    if (!written)
        error_set(error, REASON_UNAVAILABLE, "cannot write %s: %s", path_of(record->name), strerror(errno));
    close(directory);
    return written;
}

bool owner_record_rename(struct error *error, const char *name, const char *new_name)
{
    errno = EINVAL;
    if (is_file_name(new_name) && rename(path_of(name), path_of(new_name)) == 0 && sync_directory(OWNERS_DIRECTORY))
        return true;
    return FAIL(error, REASON_UNAVAILABLE, "cannot rename %s: %s", path_of(name), strerror(errno));
}

bool owner_record_remove(struct error *error, const char *name)
{
    if (unlink(path_of(name)) == 0 && sync_directory(OWNERS_DIRECTORY))
        return true;
    return FAIL(error, REASON_UNAVAILABLE, "cannot remove %s: %s", path_of(name), strerror(errno));
}

/* Whose a record is, and which account it is about */

struct owner owner_of_identity(const struct identity *identity)
{
    const json_t *issued = json_object_get(identity->claims, "iat");
    struct owner owner = {
        .source = identity->source,
        .issuer = identity->source->issuer_url,
        .username = identity->username,
        .sub = json_filled_text(identity->claims, "sub"),
        .token_time = INFINITY,
    };

    if (!owner.issuer) /* the source of a recorded identity may have no URL */
        owner.issuer = json_filled_text(identity->claims, "iss");
    if (json_is_number(issued))
        owner.token_time = json_number_value(issued);
    return owner;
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
    if (!is_about(record, owner))
        return false;
    if (record->sub || owner->records.count == 0)
        return true;

    const struct owner_record *first = owner->records.at[0];
    return !first->sub;
}

static void choose_records(struct owner *owner, const struct list *records)
{
    struct list with_sub = {0}, released = {0};

    FOR_EACH (const struct owner_record *record, records) {
        if (!is_about(record, owner))
            continue;
        if (record->sub)
            list_add(&with_sub, record);
        else
            list_add(&released, record);
    }
    owner->records = with_sub;
    if (with_sub.count == 0)
        owner->records = released;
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
    if (find_only_record(owner, account))
        return true;
    if (find_only_record(owner, match_account_of(owner->source->own_account, owner->username)))
        return true;
    if (!owner_records_read_all(error, &all, NULL))
        return false;
    choose_records(owner, &all);
    return true;
}

struct list owner_recorded_names(const struct owner *owner)
{
    struct list names = {0};

    FOR_EACH (const struct owner_record *record, &owner->records) {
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
    FOR_EACH (const struct owner_record *record, &all) {
        const char *key = record->sub ? record->sub : owner_record_latest_name(record, NULL);

        list_add(map_list(index, key), record);
    }
    return index;
}

struct list owner_index_names(const struct map *index, const struct identity *identity)
{
    struct owner owner = owner_of_identity(identity);
    const struct list *records = NULL;

    if (owner.sub)
        records = map_get(index, owner.sub);
    if (!records)
        records = map_get(index, owner.username);
    if (records)
        choose_records(&owner, records);
    return owner_recorded_names(&owner);
}

const struct owner_record *owner_updated_record(const struct owner *owner)
{
    if (owner->records.count != 1)
        return NULL;

    const struct owner_record *old = owner->records.at[0];
    if (!old->sub)
        return NULL;

    struct owner_record *record = XCOPY(*old);
    record->name = owner_record_account(old, owner->source);
    if (text_is(record->name, old->name) && text_is(owner_record_latest_name(old, NULL), owner->username))
        return NULL;
    /* A token from before the username last changed must not undo that change. */
    if (old->latest_username && owner->token_time < (double)(record_time(old->name) - SAME_MOMENT_SECONDS))
        return NULL;
    if (!old->username && match_find(owner->source->own_account, owner->username, old->name) >= 0)
        record->username = owner->username;
    else
        record->username = owner_record_first_name(old, owner->source);
    record->latest_username = NULL;
    if (!text_is(record->username, owner->username))
        record->latest_username = owner->username;
    return record;
}

/* Two sources may have one issuer. Then the username decides. */
const struct source *owner_record_source(const struct config *config, const struct owner_record *record)
{
    const char *username = owner_record_latest_name(record, NULL);
    const struct source *found = NULL;

    FOR_EACH (const struct source *source, &config->sources) {
        if (!list_has(&source->issuers, record->issuer))
            continue;
        if (username && match_account_of(source->own_account, username))
            return source;
        if (!username && source == template_source(config))
            return source;
        if (!found || (!found->own_account && source->own_account))
            found = source;
    }
    return found;
}

/* Release 0.2.0 recorded no username. Its `match` had only one pattern, so the account's name gives the username. */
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
    if (!owner_record_read(IGNORE_ERROR, name, &other) || other)
        return record->name;
    return name;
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
