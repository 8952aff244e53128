/* One entry of the cache directory, and the lock by which logins share a fetch. entry.h lists the files. */
#include "host/cache/entry.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/nolibs/bounds.h"
#include "common/util/digest.h"
#include "common/util/file.h"
#include "common/util/safe_path.h"

#define LOCK ".lock"

enum {
    POLL_MS = 20,
    OVERDUE_MS = 500, /* after its timeout, a holder needs a moment to store the outcome */
};

bool cache_entry_open(struct error *error, const char *directory, const char *kind, const struct list *identity,
                      mode_t mode, struct cache_entry *entry)
{
    const char *hash = sha256_hex(error, bytes_pack(identity));

    if (!hash)
        return false;
    *entry = (struct cache_entry){.directory = -1, .lock = -1, .name = xformat("%s-%s", kind, hash), .mode = mode};
    clock_gettime(CLOCK_REALTIME, &entry->opened);
    if (!directory)
        return true;
    return safe_path_open_directory(error, directory, true, &entry->directory) != PATH_UNSAFE;
}

static const char *name_of(const struct cache_entry *entry, const char *suffix)
{
    return xformat("%s%s", entry->name, suffix);
}

static int open_file(const struct cache_entry *entry, const char *suffix, int flags)
{
    return openat(entry->directory, name_of(entry, suffix),
                  O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | flags, 0600);
}

void cache_entry_remove(const struct cache_entry *entry, const char *suffix)
{
    unlinkat(entry->directory, name_of(entry, suffix), 0);
}

bool cache_entry_may_have(const struct cache_entry *entry, const char *suffix)
{
    return fstatat(entry->directory, name_of(entry, suffix), &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0 ||
           errno != ENOENT;
}

bool cache_entry_read(const struct cache_entry *entry, const char *suffix, struct bytes *out, int64_t *age_ms)
{
    int fd = open_file(entry, suffix, 0);
    struct stat status = {0};

    if (fd < 0)
        return false;
    fstat(fd, &status);
    *age_ms = clock_age_ms(status.st_mtim);

    bool safe = S_ISREG(status.st_mode) && safe_path_status(&status) && (status.st_mode & 0077 & ~entry->mode) == 0;
    bool hit = safe && *age_ms >= 0 && bytes_read(fd, MAX_REPLY_BYTES, out);
    close(fd);
    return hit;
}

bool cache_entry_write(const struct cache_entry *entry, const char *suffix, struct bytes content)
{
    struct timespec date = entry->opened;

    if (!text_is(suffix, CACHE_CONTENT))
        clock_gettime(CLOCK_REALTIME, &date);
    if (entry->directory < 0) {
        errno = EACCES;
        return false;
    }
    return file_replace_dated(entry->directory, name_of(entry, suffix), entry->mode, content, date);
}

/* A lock older than the timeout is ignored, because a user may be able to freeze its holder's cgroup. */
static bool is_held(int lock, int operation, int64_t timeout_ms)
{
    struct stat status;

    if (flock(lock, operation | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return false;
    if (fstat(lock, &status) != 0 || status.st_nlink == 0)
        return false;
    return llabs(clock_age_ms(status.st_mtim)) < timeout_ms + OVERDUE_MS;
}

bool cache_entry_lock(struct cache_entry *entry, int64_t timeout_ms)
{
    int lock = open_file(entry, LOCK, O_CREAT);

    if (lock >= 0 && is_held(lock, LOCK_EX, timeout_ms)) {
        close(lock);
        return false;
    }
    if (lock >= 0)
        futimens(lock, NULL);
    entry->lock = lock;
    return true;
}

bool cache_entry_wait(struct error *error, struct deadline deadline, const struct cache_entry *entry)
{
    int lock = open_file(entry, LOCK, 0);
    bool held = lock >= 0;

    while (held && clock_steady_ms() < deadline.end_ms) {
        clock_sleep_ms(POLL_MS);
        held = is_held(lock, LOCK_SH, deadline.timeout_ms);
    }
    if (lock >= 0)
        close(lock);
    if (held)
        return FAIL(error, REASON_UNAVAILABLE, "timed out waiting for the fetch that another login started");
    return true;
}

void cache_entry_close(struct cache_entry *entry)
{
    if (entry->lock >= 0) {
        cache_entry_remove(entry, LOCK);
        close(entry->lock);
    }
    if (entry->directory >= 0)
        close(entry->directory);
}

bool cache_entry_has_quarter_of_timeout(const struct deadline *deadline)
{
    return deadline->end_ms - clock_steady_ms() >= deadline->timeout_ms / 4;
}
