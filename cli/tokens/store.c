/* The file that keeps a profile's tokens. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/tokens/profile.h"
#include "cli/tokens/sign_in.h"
#include "common/nolibs/bounds.h"
#include "common/util/json.h"
#include "common/util/safe_path.h"

enum {
    RESERVED_BYTES = 128 * 1024
};

static bool cannot(struct error *error, const char *verb, const char *path)
{
    return FAIL(error, REASON_CONFIG, "cannot %s %s: %s", verb, path, strerror(errno));
}

static int open_private(const char *path)
{
    mode_t mask = umask(077);
    int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

    umask(mask);
    return fd;
}

static bool lock(struct error *error, struct store *store, const char *directory, const char *path)
{
    struct stat status;

    if (fstat(store->directory, &status) != 0 || !safe_path_status(&status))
        return FAIL(error, REASON_CONFIG, "%s is not trusted: another user can write it", directory);
    store->lock = open_private(path);
    if (store->lock < 0)
        return cannot(error, "open", path);
    while (fcntl(store->lock, F_SETLKW, &(struct flock){.l_type = F_WRLCK}) != 0)
        if (errno != EINTR)
            return cannot(error, "lock", path);
    return true;
}

static const char *path_of(const char *directory, const struct profile *profile, const char *extension)
{
    return xformat("%s/%s.%s", directory, profile->name, extension);
}

bool store_open(struct error *error, const struct profile *profile, struct store *out)
{
    const char *directory = xdg_state_directory(error);

    if (!directory)
        return false;
    *out = (struct store){
        .path = path_of(directory, profile, "json"),
        .next_path = path_of(directory, profile, "new"),
        .refused_path = path_of(directory, profile, "refused"),
        .directory = xdg_open_directory(error, directory),
        .lock = -1,
    };
    if (out->directory < 0)
        return false;
    if (lock(error, out, directory, path_of(directory, profile, "lock")))
        return true;
    store_close(out);
    return false;
}

void store_close(const struct store *store)
{
    if (store->lock >= 0)
        close(store->lock);
    close(store->directory);
}

/* 0 for a number so large that a sum of times could overflow. */
static int64_t read_seconds(const json_t *object, const char *key)
{
    const int64_t limit = INT64_C(1) << 40;
    int64_t seconds = json_integer_value(json_object_get(object, key));

    if (seconds <= -limit || seconds >= limit)
        return 0;
    return seconds;
}

bool stored_parse(struct bytes content, struct stored *out)
{
    const json_t *object = json_read_object(IGNORE_ERROR, content, REASON_CONFIG, "the file");

    *out = (struct stored){
        .issuer_url = json_text(object, "issuerUrl"),
        .client_id = json_text(object, "clientId"),
        .id_token = json_text(object, "idToken"),
        .refresh_token = json_filled_text(object, "refreshToken"),
        .key = json_text(object, "key"),
        .sign_in = json_text(object, "signIn"),
        .signed_in_at = read_seconds(object, "signedInAt"),
        .received_at = read_seconds(object, "receivedAt"),
        .failure = json_text(object, "failure"),
        .failed_ms = json_integer_value(json_object_get(object, "failedAt")),
    };
    if (out->issuer_url && out->client_id && out->id_token && (!out->key || out->sign_in))
        return true;
    *out = (struct stored){0};
    return false;
}

const char *stored_format(const struct stored *stored)
{
    json_t *object = json_object();

    json_set_text(object, "issuerUrl", stored->issuer_url);
    json_set_text(object, "clientId", stored->client_id);
    json_set_text(object, "idToken", stored->id_token);
    json_set_text(object, "refreshToken", stored->refresh_token);
    if (stored->received_at)
        json_object_set_new(object, "receivedAt", json_integer(stored->received_at));
    if (stored->key) {
        json_set_text(object, "key", stored->key);
        json_set_text(object, "signIn", stored->sign_in);
        json_object_set_new(object, "signedInAt", json_integer(stored->signed_in_at));
    }
    json_set_text(object, "failure", stored->failure);
    if (stored->failure)
        json_object_set_new(object, "failedAt", json_integer(stored->failed_ms));
    return xformat("%s\n", json_show(object));
}

bool stored_is_for(const struct stored *stored, const struct profile *profile)
{
    return text_is(stored->issuer_url, profile->issuer_url) && text_is(stored->client_id, profile->client_id);
}

static bool commit(struct error *error, const struct store *store)
{
    if (rename(store->next_path, store->path) != 0 || fsync(store->directory) != 0)
        return cannot(error, "save", store->path);
    return true;
}

bool store_read(struct error *error, const struct store *store, struct stored *out)
{
    struct bytes content;

    /* A writer that was killed before its rename has left the newest tokens there. */
    if (file_read(IGNORE_ERROR, file_open_any, store->next_path, MAX_FILE_BYTES, &content) &&
        stored_parse(content, out))
        return commit(error, store);
    *out = (struct stored){0};
    if (access(store->path, F_OK) != 0 && errno == ENOENT)
        return true;
    if (!file_read(error, file_open_any, store->path, MAX_FILE_BYTES, &content))
        return false;
    stored_parse(content, out);
    return true;
}

/* Writes over what is there, so that it uses the reserved space. */
static bool write_next(struct error *error, const struct store *store, struct bytes content)
{
    int fd = open_private(store->next_path);

    if (fd < 0)
        return cannot(error, "save", store->path);

    bool ok = bytes_write(fd, content) && ftruncate(fd, (off_t)content.size) == 0 && fsync(fd) == 0;
    if (!ok)
        cannot(error, "save", store->path);
    close(fd);
    return ok;
}

/* JSON may end in spaces, so the file is whole after the one write that follows. */
bool store_reserve(struct error *error, const struct store *store)
{
    return write_next(error, store, bytes_of(xformat("%*s", RESERVED_BYTES, "")));
}

bool store_write(struct error *error, const struct store *store, const struct stored *stored)
{
    return write_next(error, store, bytes_of(stored_format(stored))) && commit(error, store);
}

bool store_delete(struct error *error, const struct store *store)
{
    unlink(store->next_path);
    unlink(store->refused_path);
    if (unlink(store->path) != 0 && errno != ENOENT)
        return cannot(error, "delete", store->path);
    return true;
}

bool store_note_refusal(const struct profile *profile, struct stored *out)
{
    const char *directory = xdg_state_directory(IGNORE_ERROR);
    struct bytes content;

    if (!directory)
        return false;

    int fd = open_private(path_of(directory, profile, "refused"));
    if (fd < 0)
        return false;
    close(fd);
    return file_read(IGNORE_ERROR, file_open_any, path_of(directory, profile, "json"), MAX_FILE_BYTES, &content) &&
           stored_parse(content, out);
}

bool store_take_refusal(const struct store *store)
{
    return unlink(store->refused_path) == 0;
}
