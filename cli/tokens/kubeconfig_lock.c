#include "cli/tokens/kubeconfig_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/nolibs/bounds.h"
#include "common/nolibs/clock.h"
#include "common/nolibs/portable.h"
#include "common/util/file.h"
#include "common/util/text.h"

enum {
    POLL_MS = 20
};

static bool cannot_save(struct error *error, const struct locked_file *file, int code)
{
    return FAIL(error, REASON_CONFIG, "cannot save %s: %s", file->path, strerror(code));
}

/* kubectl adds ".lock" to the name that it was given. That may be any symbolic link on the way, or the file. */
static struct list list_locks(const char *path)
{
    struct list locks = {0};
    char target[PATH_MAX];

    for (;;) {
        ssize_t size = readlink(path, target, sizeof(target));

        list_add(&locks, xformat("%s.lock", path));
        if (size < 0 || locks.count > MAX_LINKS)
            return locks;
        path = file_beside(path, text_slice(target, (size_t)size));
    }
}

/* Sets `*busy` to a lock that another program holds. */
static bool take_kubectl_locks(struct error *error, struct locked_file *file, const struct list *locks,
                               const char **busy)
{
    for (size_t i = 0; i < locks->count; i++) {
        const char *lock = locks->at[i];
        int fd = open(lock, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);

        if (fd >= 0) {
            close(fd);
            file->locks[file->held++] = lock;
        } else if (errno == EEXIST) {
            *busy = lock;
            return false;
        } else if (i == 0 || (errno != EACCES && errno != EROFS)) { /* a link may lead to a read-only directory */
            return FAIL(error, REASON_CONFIG, "cannot create %s: %s", lock, strerror(errno));
        }
    }
    return true;
}

/* Also locks the file itself. Otherwise two `run`s, through two hard links, would spend the same refresh-token. */
static bool open_file(struct error *error, struct locked_file *file, const char **busy)
{
    struct stat status;

    if (file->fd >= 0)
        close(file->fd);
    file->fd = open(file->path, O_RDWR | O_CLOEXEC | O_NOCTTY);
    if (file->fd < 0 || fstat(file->fd, &status) != 0)
        return cannot_save(error, file, errno);
    if (!S_ISREG(status.st_mode))
        return FAIL(error, REASON_CONFIG, "cannot save %s: it is not a regular file", file->path);
    if (fcntl(file->fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0 || errno != EAGAIN)
        return true;
    *busy = file->path;
    return FAIL(error, REASON_UNAVAILABLE, "another program has locked %s", file->path);
}

void locked_close(struct locked_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    while (file->held)
        unlink(file->locks[--file->held]);
    sigprocmask(SIG_SETMASK, &file->mask, NULL);
}

bool locked_open(struct error *error, const char *path, int64_t timeout_ms, struct locked_file *out)
{
    const struct list locks = list_locks(path);
    sigset_t all;

    sigfillset(&all);
    for (int64_t end = clock_steady_ms() + timeout_ms;; clock_sleep_ms(POLL_MS)) {
        const char *busy = NULL;
        struct stat status;

        *out = (struct locked_file){.path = path, .fd = -1};
        sigprocmask(SIG_BLOCK, &all, &out->mask);
        if (take_kubectl_locks(error, out, &locks, &busy) && open_file(error, out, &busy))
            return true;
        locked_close(out);

        bool late = clock_steady_ms() > end;
        if (!busy || (busy == path && late))
            return false;
        if (busy != path && (late || (lstat(busy, &status) == 0 && clock_age_ms(status.st_mtim) > timeout_ms)))
            return FAIL(error, REASON_UNAVAILABLE, "the lock %s is held; if no kubectl is running, remove it", busy);
    }
}

bool locked_reserve(struct error *error, const struct locked_file *file, size_t size)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
        return cannot_save(error, file, EFBIG);
#ifdef __linux__
    if (fallocate(file->fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)size) != 0 && errno != EOPNOTSUPP)
        return cannot_save(error, file, errno);
#endif
    return true;
}

static bool is_still_at_path(const struct locked_file *file)
{
    struct stat ours, named;

    return fstat(file->fd, &ours) == 0 && S_ISREG(ours.st_mode) && stat(file->path, &named) == 0 &&
           ours.st_dev == named.st_dev && ours.st_ino == named.st_ino;
}

bool locked_read(struct error *error, struct locked_file *file, bool even_if_open, struct bytes *out)
{
    const char *busy;

    if (!is_still_at_path(file) && !open_file(error, file, &busy))
        return false;

#ifdef __linux__
    /* The kernel signals the holder of a lease when another program waits. SIGIO would end us; SIGURG does nothing.
     * Only the file's owner gets a lease, and not on every file system: then go on without one. */
    fcntl(file->fd, F_SETSIG, SIGURG);
    if (fcntl(file->fd, F_SETLEASE, F_WRLCK) != 0 && errno == EAGAIN && !even_if_open)
        return FAIL(error, REASON_UNAVAILABLE, "another program has %s open", file->path);
#else
    (void)even_if_open;
#endif
    if (lseek(file->fd, 0, SEEK_SET) != 0 || !bytes_read(file->fd, MAX_YAML_BYTES, out))
        return cannot_save(error, file, errno);
    return true;
}

void locked_share(const struct locked_file *file)
{
#ifdef __linux__
    fcntl(file->fd, F_SETLEASE, F_UNLCK);
#else
    (void)file;
#endif
}

bool locked_write(struct error *error, const struct locked_file *file, struct bytes content)
{
    struct stat status;

    if (fstat(file->fd, &status) != 0)
        return cannot_save(error, file, errno);

    /* Empty lines cover the end of a longer text, so the file is whole after one write, even if we are killed. */
    size_t size = (size_t)status.st_size > content.size ? (size_t)status.st_size : content.size;
    char *padded = xalloc(size + 1);
    if (!locked_reserve(error, file, size))
        return false;
    memset(padded, '\n', size);
    memcpy(padded, content.data, content.size);

    if (lseek(file->fd, 0, SEEK_SET) != 0 || !bytes_write(file->fd, (struct bytes){padded, size}) ||
        ftruncate(file->fd, (off_t)content.size) != 0 || fsync(file->fd) != 0)
        return cannot_save(error, file, errno);
    return is_still_at_path(file) || FAIL(error, REASON_UNAVAILABLE, "another program has replaced %s", file->path);
}
