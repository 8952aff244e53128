/* Finding the verifier and the helper, also in an installation that has been moved. */
#include "common/nolibs/locate.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/nolibs/ascii.h"

/* No administrator has named this program. So nobody but root and the effective user may be able to change it. */
static bool is_safe(const char *path)
{
    char step[PATH_MAX];
    struct stat status;

    stpcpy(step, path);
    for (char *slash; (slash = strrchr(step, '/')); *slash = '\0') {
        if (lstat(step, &status) != 0 || (status.st_uid != 0 && status.st_uid != geteuid()))
            return false;

        bool is_sticky_directory = S_ISDIR(status.st_mode) && (status.st_mode & S_ISVTX);
        if ((status.st_mode & (S_IWGRP | S_IWOTH)) && !is_sticky_directory && !S_ISLNK(status.st_mode))
            return false;
    }
    return true;
}

/* Both the path and its target must be safe, or another user's link could choose among root's programs. */
static bool resolve(const char *path, char out[PATH_MAX])
{
    if (!realpath(path, out) || !text_is(strrchr(out, '/'), strrchr(path, '/')))
        return false;
    return is_safe(out) && (text_is(path, out) || is_safe(path));
}

/* The length of the longest directory that two absolute paths start with. */
static size_t shared_size(const char *one, const char *other)
{
    size_t shared = 0;

    for (size_t i = 0;; i++) {
        if ((one[i] == '/' || !one[i]) && (other[i] == '/' || !other[i]))
            shared = i;
        if (!one[i] || one[i] != other[i])
            return shared;
    }
}

static bool join(const char *start, size_t size, const char *directory, const char *name, char out[PATH_MAX])
{
    return snprintf(out, PATH_MAX, "%.*s%s/%s", (int)size, start, directory, name) < PATH_MAX;
}

bool locate_moved(struct locate_from from, const char *name, char out[PATH_MAX])
{
    static const char libexec[] = LIBEXEC_DIR;
    size_t prefix_size = shared_size(from.installed_in, libexec);
    const char *below_prefix = from.installed_in + prefix_size;

    if (!from.self || *from.self != '/')
        return false;

    size_t directory_size = (size_t)(strrchr(from.self, '/') - from.self);
    if (directory_size < strlen(below_prefix))
        return false;

    size_t new_prefix_size = directory_size - strlen(below_prefix);
    if (!text_after(from.self + new_prefix_size, below_prefix))
        return false;
    return join(from.self, new_prefix_size, libexec + prefix_size, name, out);
}

static bool join_beside(const char *file, const char *name, char out[PATH_MAX])
{
    const char *slash = strrchr(file, '/');

    return slash && join(file, (size_t)(slash - file), "", name, out);
}

const char *locate_program(struct locate_from from, const char *name, char out[PATH_MAX])
{
    char installed[PATH_MAX], path[PATH_MAX] = "";

    join("", 0, LIBEXEC_DIR, name, installed);
    if (from.helper && join_beside(from.helper, name, path)) {
        if (text_is(path, installed))
            return memcpy(out, installed, strlen(installed) + 1);
        if (resolve(path, out))
            return out;
    }
    if (locate_moved(from, name, path) && !text_is(path, installed) && resolve(path, out))
        return out;
    return memcpy(out, installed, strlen(installed) + 1);
}
