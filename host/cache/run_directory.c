/* Root's directory for what lasts until the next boot, and its locks. */
#include "host/cache/run_directory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/nolibs/clock.h"
#include "common/util/safe_path.h"

enum {
    LOCK_POLL_MS = 2
};

/* Succeeds if the path exists already. Sets errno on failure. */
static bool make_directory(const char *path)
{
    if (mkdir(path, 0700) != 0)
        return errno == EEXIST;
    return chmod(path, 0700) == 0; /* The caller of su chooses the umask. */
}

int run_directory_open(struct error *error, const char *path)
{
    const char *const steps[] = {RUN_DIRECTORY, path};
    int fd;

    for (size_t i = 0; i < COUNT(steps); i++) {
        if (!make_directory(steps[i])) {
            error_set(error, REASON_UNAVAILABLE, "cannot make %s: %s", steps[i], strerror(errno));
            return -1;
        }
    }
    safe_path_open_directory(error, path, false, &fd);
    return fd;
}

bool run_directory_lock(int fd, int64_t wait_ms)
{
    const int64_t end_ms = clock_steady_ms() + wait_ms;

    while (flock(fd, LOCK_EX | LOCK_NB) != 0) {
        if (clock_steady_ms() >= end_ms)
            return false;
        clock_sleep_ms(LOCK_POLL_MS);
    }
    return true;
}

int run_directory_lock_file(struct error *error, const char *name, int64_t wait_ms)
{
    int directory = run_directory_open(error, RUN_DIRECTORY);

    if (directory < 0)
        return -1;

    int fd = openat(directory, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || !run_directory_lock(fd, wait_ms)) {
        error_set(error, REASON_UNAVAILABLE, "cannot lock " RUN_DIRECTORY "/%s: %s", name, strerror(errno));
        close(fd);
        fd = -1;
    }
    close(directory);
    return fd;
}
