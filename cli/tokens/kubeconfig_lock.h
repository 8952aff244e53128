/*
 * A kubeconfig that is locked for a change.
 *
 * It is written in place, as kubectl writes it. So its links, owner, mode, ACL and other attributes stay as they are,
 * and no copy of it ever exists.
 */
#ifndef CLI_TOKENS_KUBECONFIG_LOCK_H
#define CLI_TOKENS_KUBECONFIG_LOCK_H

#include <signal.h>
#include <stdint.h>

#include "common/util/bytes.h"
#include "common/util/error.h"

enum {
    MAX_LINKS = 40 /* as in Linux */
};

struct locked_file {
    const char *path;
    int fd;
    const char *locks[MAX_LINKS + 1]; /* the paths of kubectl's locks that are ours */
    size_t held;
    sigset_t mask; /* signals wait until locked_close(), so that none leaves a lock behind */
};

/* Waits up to `timeout_ms` for the locks. A lock that is older than that fails at once. */
bool locked_open(struct error *error, const char *path, int64_t timeout_ms, struct locked_file *out);

/* Makes sure that the file can grow to this size. */
bool locked_reserve(struct error *error, const struct locked_file *file, size_t size);

/*
 * Reads what is at the path now, since many programs take no lock. Until locked_close() or locked_share(), a program
 * that opens the file has to wait. Fails if one has it open already, unless `even_if_open` is set.
 */
bool locked_read(struct error *error, struct locked_file *file, bool even_if_open, struct bytes *out);

/* Lets other programs open the file again. */
void locked_share(const struct locked_file *file);

/* Fails too if another program has put a new file at the path since locked_read(). */
bool locked_write(struct error *error, const struct locked_file *file, struct bytes content);

void locked_close(struct locked_file *file);

#endif
