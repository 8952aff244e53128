/* The ownership rule: a path is safe if nobody but root and the effective user can write or replace what it names. */
#include "common/util/safe_path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/nolibs/bounds.h"
#include "common/util/file.h"
#include "common/util/secret.h"
#include "common/util/text.h"

/* What the caller will do with the file or directory at the end of the path. */
enum path_purpose {
    TO_USE,
    TO_MAKE,
    TO_LIST,
};

static bool has_safe_owner(const struct stat *status)
{
    return status->st_uid == 0 || status->st_uid == geteuid();
}

static bool others_can_write(const struct stat *status)
{
    return (status->st_mode & (S_IWGRP | S_IWOTH)) != 0;
}

bool safe_path_status(const struct stat *status)
{
    return has_safe_owner(status) && !others_can_write(status);
}

/*
 * Whether a directory is safe although its mode lets others write. A read-only mount is safe. In a sticky directory,
 * others cannot replace an entry but can add one, so it is safe only on the way to something else.
 */
static bool protects_entries(const char *directory, const struct stat *status, bool last, enum path_purpose purpose)
{
    struct statvfs mount;

    if (!S_ISDIR(status->st_mode) || (last && purpose != TO_LIST))
        return false;
    if (!last && (status->st_mode & S_ISVTX))
        return true;
    return statvfs(directory, &mount) == 0 && (mount.f_flag & ST_RDONLY);
}

static enum safety cannot_open(struct error *error, const char *path, int code)
{
    error_set(error, REASON_CONFIG, "cannot open %s: %s", secret_hide_in_path(path), strerror(code));
    if (code == ENOENT)
        return PATH_MISSING;
    if (code == EACCES)
        return PATH_DENIED;
    return PATH_UNUSABLE;
}

/* Checks `step`, which is `path` or something on the way to it. */
static bool check_step(struct error *error, const char *path, const char *step, const struct stat *status, bool last,
                       enum path_purpose purpose)
{
    if (!has_safe_owner(status)) {
        error_set(error, REASON_CONFIG, "%s is not trusted: the owner of %s is uid %u, not root or the effective user",
                  secret_hide_in_path(path), step, status->st_uid);
        if (last && S_ISDIR(status->st_mode) && purpose != TO_LIST)
            return ADVISE(error,
                          "if that user's program needs it, give root another cache.dir and stateDir. Otherwise delete "
                          "a cache, because that user could have put keys there; for a stateDir, run: chown -R root %s",
                          step);
        if (last)
            return ADVISE(error, "run: chown -h root %s", step);
        /* Do not advise chown for a directory on the way. It may be someone's home. */
        return ADVISE(error, "keep it under a directory of root's, such as /etc/security");
    }
    if (others_can_write(status) && !S_ISLNK(status->st_mode) && !protects_entries(step, status, last, purpose)) {
        error_set(error, REASON_CONFIG, "%s is not trusted: %s is writable by its group or by others (mode %04o)",
                  secret_hide_in_path(path), step, status->st_mode & 07777);
        return ADVISE(error, "run: chmod go-w %s", step);
    }
    return true;
}

static bool stat_or_make(const char *path, bool make_directory, struct stat *status)
{
    if (lstat(path, status) == 0)
        return true;
    if (errno != ENOENT || !make_directory)
        return false;
    if (mkdir(path, 0755) == 0) {
        /* The caller's umask must not decide who can read the cache. */
        if (chmod(path, 0755) != 0)
            return false;
    } else if (errno != EEXIST) {
        return false;
    }
    return lstat(path, status) == 0;
}

static enum safety walk(struct error *error, const char *path, enum path_purpose purpose)
{
    const char *parent = "", *step = "/", *rest = path; /* `parent` is checked, and free of links */
    struct stat status;

    for (int links = 0;;) {
        rest += strspn(rest, "/");
        if (!stat_or_make(step, purpose == TO_MAKE, &status))
            return cannot_open(error, path, errno);
        if (!check_step(error, path, step, &status, !*rest, purpose))
            return PATH_UNSAFE;

        if (S_ISLNK(status.st_mode)) {
            const char *target = file_read_link(step);

            if (!target)
                return cannot_open(error, path, errno);
            if (++links > MAX_LINKS)
                return cannot_open(error, path, ELOOP);
            rest = xformat("%s/%s", target, rest);
            step = parent;
            if (*target == '/' || !*parent)
                step = "/";
            continue;
        }
        if (!*rest)
            return PATH_SAFE;

        size_t size = strcspn(rest, "/");
        parent = text_is(step, "/") ? "" : step;
        step = xformat("%s/%.*s", parent, (int)size, rest);
        rest += size;
    }
}

enum safety safe_path_check(struct error *error, const char *path, bool make_directories)
{
    return walk(error, path, make_directories ? TO_MAKE : TO_USE);
}

enum safety safe_path_check_listing(struct error *error, const char *path)
{
    return walk(error, path, TO_LIST);
}

enum safety safe_path_open_directory(struct error *error, const char *path, bool create, int *fd)
{
    enum safety safety = safe_path_check(error, path, create);

    *fd = -1;
    if (safety != PATH_SAFE)
        return safety;
    *fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*fd < 0)
        return cannot_open(error, path, errno);
    return PATH_SAFE;
}
