#include "host/accounts/owner_record.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/nolibs/bounds.h"
#include "common/nolibs/provisional.h"
#include "common/util/file.h"
#include "common/util/json.h"
#include "common/util/safe_path.h"
#include "host/cache/run_directory.h"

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
    bool names_owner = json_object_get(object, "sub") ? record->sub : record->username;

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

    if (!listing)
        return errno == ENOENT ||
               FAIL(error, REASON_UNAVAILABLE, "cannot open " OWNERS_DIRECTORY ": %s", strerror(errno));
    for (errno = 0; (entry = readdir(listing)); errno = 0)
        if (is_file_name(entry->d_name))
            list_add(out, xformat("%s", entry->d_name));

    int code = errno;
    closedir(listing);
    list_sort(out);
    return code == 0 || FAIL(error, REASON_UNAVAILABLE, "cannot list " OWNERS_DIRECTORY ": %s", strerror(code));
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
    for (size_t i = 0; i < names.count; i++) {
        const struct owner_record *record = read_record(IGNORE_ERROR, names.at[i]);

        if (record)
            list_add(out, record);
        else if (unreadable)
            list_add(unreadable, names.at[i]);
    }
    return true;
}

int64_t owner_record_time(const char *name)
{
    struct stat status;

    return stat(path_of(name), &status) == 0 ? status.st_mtime : 0;
}

const struct owner_record *owner_records_find_uid(const struct list *records, uid_t uid)
{
    for (size_t i = 0; i < records->count; i++)
        if (((const struct owner_record *)records->at[i])->uid == uid)
            return records->at[i];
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
