#include "common/accounts/tie.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/safe_path.h"
#include "common/core/bounds.h"
#include "common/core/provisional.h"

struct bytes tie_encode(const struct tie *tie)
{
    json_t *object = json_object();

    json_set_text(object, "issuer", tie->issuer);
    json_set_text(object, "sub", tie->sub);
    json_object_set_new(object, "uid", json_integer(tie->uid));
    json_object_set_new(object, "finished", json_boolean(tie->is_finished));
    return bytes_of(xformat("%s\n", json_show(object)));
}

const struct tie *tie_decode(struct error *error, struct bytes text, const char *what)
{
    const json_t *object = json_read_object(error, text, REASON_UNAVAILABLE, what);

    if (!object)
        return NULL;

    const json_t *finished = json_object_get(object, "finished");
    const char *issuer = json_filled_text(object, "issuer"), *sub = json_filled_text(object, "sub");
    json_int_t uid = json_integer_value(json_object_get(object, "uid"));
    if (issuer && sub && provisional_range_is_valid(uid, uid) && json_is_boolean(finished))
        return XCOPY((struct tie){issuer, sub, (uid_t)uid, json_is_true(finished)});
    error_set(error, REASON_UNAVAILABLE, "%s needs an issuer, a sub, a uid and \"finished\"", what);
    return NULL;
}

static const char *path_of(const char *name)
{
    return xformat(TIE_DIRECTORY "/%s", name);
}

bool tie_read(struct error *error, const char *name, const struct tie **out)
{
    const char *path = path_of(name);
    struct stat status;
    struct bytes text;

    *out = NULL;
    if (!provisional_name_is_plain(name) || (lstat(path, &status) != 0 && errno == ENOENT))
        return true;
    if (file_read(error, file_open_safe, path, MAX_FILE_BYTES, &text))
        *out = tie_decode(error, text, path);
    if (!*out)
        error->reason = REASON_UNAVAILABLE;
    return *out;
}

bool tie_find_uid(struct error *error, const char *name, uid_t uid, bool *is_held)
{
    DIR *listing = opendir(TIE_DIRECTORY);
    bool is_readable = true;

    *is_held = false;
    if (!listing)
        return errno == ENOENT || FAIL(error, REASON_UNAVAILABLE, "cannot open " TIE_DIRECTORY ": %s", strerror(errno));
    for (const struct dirent *entry; is_readable && (entry = readdir(listing));) {
        const struct tie *tie;

        is_readable = tie_read(error, entry->d_name, &tie);
        *is_held |= tie && tie->uid == uid && !text_is(entry->d_name, name);
    }
    closedir(listing);
    return is_readable;
}

/* The directory may be new. */
static bool sync_parent(int directory)
{
    int parent = openat(directory, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool synced = parent >= 0 && fsync(parent) == 0;

    if (parent >= 0)
        close(parent);
    return synced;
}

bool tie_write(struct error *error, const char *name, const struct tie *tie)
{
    int directory;

    if (safe_path_open_directory(error, TIE_DIRECTORY, true, &directory) != PATH_SAFE)
        return false;

    /* An application that is not root, such as PostgreSQL, must be able to read it. */
    bool written = sync_parent(directory) && file_replace(directory, name, 0644, tie_encode(tie), true);
    if (!written)
        error_set(error, REASON_UNAVAILABLE, "cannot write %s: %s", path_of(name), strerror(errno));
    close(directory);
    return written;
}

void tie_remove(const char *name)
{
    unlink(path_of(name));
}
