/*
 * The ownership rule: a path is trusted if nobody but root and the effective user can write or replace what
 * it names. Every directory and symbolic link on the way must belong to one of the two. A directory on the
 * way that others may write must be sticky or mounted read-only, as Kubernetes volumes are.
 */
#ifndef COMMON_BASE_TRUST_H
#define COMMON_BASE_TRUST_H

#include <sys/stat.h>

#include "common/base/job.h"

enum trust {
    TRUST_UNSAFE,
    TRUST_ABSENT, /* missing, or out of our reach: errno says which */
    TRUST_OK,
};

/*
 * Checks an absolute path, and says why it is not TRUST_OK as a `config` failure. With `make_directories`,
 * creates what is missing. The answer stays true, since nobody else can change a path that passes.
 */
enum trust trust_path(struct job *job, const char *path, bool make_directories);

/* The rule for one file or directory, without its path. Records no message. */
bool trust_status(const struct stat *status);

/* Opens a trusted directory. `*fd` is -1 unless the answer is TRUST_OK. */
enum trust trust_open_directory(struct job *job, const char *path, bool create, int *fd);

#endif
