/*
 * The ownership rule: a path is safe if nobody but root and the effective user can write or replace what it names.
 * Every directory and symbolic link on the way must belong to one of the two. A directory on the way that others
 * may write must be sticky or mounted read-only, as Kubernetes volumes are.
 */
#ifndef COMMON_UTIL_SAFE_PATH_H
#define COMMON_UTIL_SAFE_PATH_H

#include <sys/stat.h>

#include "common/util/error.h"

/* Any but PATH_SAFE comes with a `config` error. */
enum safety {
    PATH_UNSAFE,
    PATH_MISSING,
    PATH_DENIED,   /* this user may not go there */
    PATH_UNUSABLE, /* for any other cause */
    PATH_SAFE,
};

/*
 * Checks an absolute path. With `make_directories`, it creates what is missing. The answer stays true, since nobody
 * else can change a path that passes.
 */
enum safety safe_path_check(struct error *error, const char *path, bool make_directories);

/* The same for a directory that is only read. It too may be writable if it is mounted read-only. */
enum safety safe_path_check_listing(struct error *error, const char *path);

/* The rule for one file or directory, without its path. */
bool safe_path_status(const struct stat *status);

/* Opens a safe directory. `*fd` is -1 unless the answer is PATH_SAFE. */
enum safety safe_path_open_directory(struct error *error, const char *path, bool create, int *fd);

#endif
