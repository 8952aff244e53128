/* Reading and replacing whole files. */
#include "common/util/file.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

#include "common/nolibs/bounds.h"
#include "common/nolibs/clock.h"
#include "common/nolibs/portable.h"
#include "common/util/safe_path.h"
#include "common/util/secret.h"
#include "common/util/text.h"

#define TEMPORARY_PREFIX ".pam-k8s-oidc-new-"

enum {
    LEFTOVER_MS = 60 * 1000,
    MAX_SYSTEM_FILE_BYTES = 256 * 1024 * 1024,
};

static int open_or_fail(struct error *error, const char *path, int flags)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | flags), code = errno;

    if (fd < 0)
        error_set(error, REASON_CONFIG, "cannot open %s: %s", secret_hide_in_path(path), strerror(code));
    return fd;
}

int file_open_any(struct error *error, const char *path)
{
    return open_or_fail(error, path, 0);
}

int file_open_safe(struct error *error, const char *path)
{
    struct stat status;

    if (safe_path_check(error, path, false) != PATH_SAFE)
        return -1;

    int fd = open_or_fail(error, path, O_NONBLOCK); /* otherwise a FIFO would hang the login */
    if (fd < 0)
        return -1;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && safe_path_status(&status))
        return fd;
    close(fd);
    error_set(error, REASON_CONFIG, "%s is not a regular file that only its owner can write", path);
    return -1;
}

bool file_read_open(struct error *error, const char *path, int fd, size_t limit, struct bytes *out)
{
    struct stat status;

    if (fstat(fd, &status) == 0 && status.st_size > (off_t)limit)
        errno = EFBIG;
    else if (bytes_read(fd, limit, out))
        return true;
    if (errno == EFBIG)
        return FAIL(error, REASON_CONFIG, "%s is larger than the limit of %zu bytes", path, limit);
    return FAIL(error, REASON_CONFIG, "cannot read %s: %s", path, strerror(errno));
}

bool file_read(struct error *error, file_opener *opener, const char *path, size_t limit, struct bytes *out)
{
    int fd = opener(error, path);

    if (fd < 0)
        return false;

    bool ok = file_read_open(error, path, fd, limit, out);
    close(fd);
    return ok;
}

const char *file_clean_text(struct bytes bytes)
{
    if (strlen(bytes.data) != bytes.size)
        return NULL;
    return text_trim(bytes_without_bom(bytes).data);
}

const char *file_read_text(struct error *error, file_opener *opener, const char *path)
{
    struct bytes bytes;

    if (!file_read(error, opener, path, MAX_FILE_BYTES, &bytes))
        return NULL;

    const char *text = file_clean_text(bytes);
    if (!text)
        error_set(error, REASON_CONFIG, "%s holds NUL bytes, as UTF-16 and binary files do; save it as UTF-8 text",
                  path);
    return text;
}

struct list file_read_lines(const char *path)
{
    struct bytes bytes = bytes_of("");

    file_read(IGNORE_ERROR, file_open_any, path, MAX_SYSTEM_FILE_BYTES, &bytes);
    return text_split(bytes.data, "\n");
}

struct list file_glob(const char *pattern)
{
    struct list paths = {0};
    glob_t found;

    if (glob(pattern, 0, NULL, &found) != 0)
        return paths;
    for (size_t i = 0; i < found.gl_pathc; i++)
        list_add(&paths, xformat("%s", found.gl_pathv[i]));
    globfree(&found);
    return paths;
}

const char *file_beside(const char *file, const char *path)
{
    const char *slash = strrchr(file, '/');

    if (*path == '/' || !slash)
        return path;
    return xformat("%.*s/%s", (int)(slash - file), file, path);
}

const char *file_absolute(struct error *error, const char *path)
{
    char directory[PATH_MAX];

    if (*path == '/')
        return path;
    if (getcwd(directory, sizeof(directory)))
        return xformat("%s/%s", text_is(directory, "/") ? "" : directory, path);
    error_set(error, REASON_CONFIG, "cannot find %s: %s", path, strerror(errno));
    return NULL;
}

bool file_is_absent(const char *path)
{
    return access(path, F_OK) != 0 && errno == ENOENT;
}

bool file_is_same(const char *path, const char *other)
{
    struct stat first, second;

    if (text_is(path, other))
        return true;
    if (stat(path, &first) != 0 || stat(other, &second) != 0)
        return false;
    return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

const char *file_read_link(const char *path)
{
    char target[PATH_MAX];
    ssize_t size = readlink(path, target, sizeof(target));

    if (size <= 0)
        return NULL;
    return text_slice(target, (size_t)size);
}

struct list file_link_chain(const char *path)
{
    struct list chain = {0};

    for (;;) {
        const char *target = file_read_link(path);

        list_add(&chain, path);
        if (!target || chain.count > MAX_LINKS)
            return chain;
        path = file_beside(path, target);
    }
}

const char *file_own_program(void)
{
#ifdef __APPLE__
    char path[PATH_MAX];

    if (_NSGetExecutablePath(path, &(uint32_t){sizeof(path)}) != 0)
        return NULL;
    return realpath(path, xalloc(PATH_MAX));
#else
    return realpath("/proc/self/exe", xalloc(PATH_MAX));
#endif
}

DIR *file_list(int parent, const char *name)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (fd < 0)
        return NULL;

    DIR *listing = fdopendir(fd);
    if (!listing)
        close(fd);
    return listing;
}

/* Removes the temporary files of writers that were killed. Any user can kill their own sudo again and again. */
static void remove_leftovers(int directory)
{
    DIR *listing = file_list(directory, ".");
    struct stat status;

    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (!text_after(entry->d_name, TEMPORARY_PREFIX))
            continue;
        if (fstatat(directory, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        if (llabs(clock_age_ms(status.st_mtim)) > LEFTOVER_MS)
            unlinkat(directory, entry->d_name, 0);
    }
    closedir(listing);
}

static bool write_temporary(int fd, mode_t mode, struct bytes content, const struct timespec *date, bool durable)
{
    if (!bytes_write(fd, content) || fchmod(fd, mode) != 0)
        return false;
    if (date && futimens(fd, (struct timespec[]){*date, *date}) != 0)
        return false;
    return !durable || fsync(fd) == 0;
}

static bool replace(int directory, const char *name, mode_t mode, struct bytes content, const struct timespec *date,
                    bool durable)
{
    const char *temporary = xformat(TEMPORARY_PREFIX "%s", base64url_random(12));

    remove_leftovers(directory);

    int fd = openat(directory, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;

    bool is_written = write_temporary(fd, mode, content, date, durable);
    bool is_closed = close(fd) == 0;
    if (!is_written || !is_closed || renameat(directory, temporary, directory, name) != 0) {
        int code = errno;

        unlinkat(directory, temporary, 0);
        errno = code;
        return false;
    }
    return !durable || fsync(directory) == 0;
}

bool file_replace(int directory, const char *name, mode_t mode, struct bytes content, bool durable)
{
    return replace(directory, name, mode, content, NULL, durable);
}

bool file_replace_dated(int directory, const char *name, mode_t mode, struct bytes content, struct timespec date)
{
    return replace(directory, name, mode, content, &date, false);
}
