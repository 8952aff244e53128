/*
 * One entry of the cache directory, with the files by which logins share a fetch:
 *
 *   NAME          the content; its age is the file's
 *   NAME.pause    the backoff: the result of the latest fetch, while other logins must not try again
 *   NAME.refused  exists if the server has refused a fetch since the content was written
 *   NAME.lock     exists while some process fetches. Only its owner can open it, so other users cannot hold it.
 *
 * The cache is never needed. Without a directory, reads miss, writes are dropped and the lock is always free.
 */
#ifndef HOST_CACHE_ENTRY_H
#define HOST_CACHE_ENTRY_H

#include <sys/types.h>

#include "common/nolibs/clock.h"
#include "common/util/bytes.h"
#include "common/util/error.h"

#define CACHE_CONTENT ""
#define CACHE_BACKOFF ".pause"
#define CACHE_REFUSED ".refused"

struct cache_entry {
    int directory, lock; /* each may be -1 */
    const char *name;    /* KIND-HASH */
    mode_t mode;         /* of its files; a file with more permissions is a miss */
    struct timespec opened;
};

/* Names the entry by a hash of the strings in `identity`. Fails if the directory, which may be NULL, is not safe. */
bool cache_entry_open(struct error *error, const char *directory, const char *kind, const struct list *identity,
                      mode_t mode, struct cache_entry *entry);

/* Also unlocks. */
void cache_entry_close(struct cache_entry *entry);

/* False for a miss. A file with a date in the future is a miss, because its age is unknown. */
bool cache_entry_read(const struct cache_entry *entry, const char *suffix, struct bytes *out, int64_t *age_ms);

/*
 * The content is dated from the start of the fetch, so a suspended process cannot store old keys as fresh. On
 * failure it sets errno.
 */
bool cache_entry_write(const struct cache_entry *entry, const char *suffix, struct bytes content);

void cache_entry_remove(const struct cache_entry *entry, const char *suffix);

/* False only if that file is surely not there. */
bool cache_entry_may_have(const struct cache_entry *entry, const char *suffix);

/* Whether this process may fetch now. Never waits. A lock that has been held for longer than the timeout is ignored. */
bool cache_entry_lock(struct cache_entry *entry, int64_t timeout_ms);

/* Waits until the lock's holder has finished or is overdue. Fails as `unavailable` at the deadline. */
bool cache_entry_wait(struct error *error, struct deadline deadline, const struct cache_entry *entry);

/*
 * Whether a fetch that starts now may store its failure for other logins. A local user can use up most of a login's
 * time, and that must not make the server look dead.
 */
bool cache_entry_has_quarter_of_timeout(const struct deadline *deadline);

#endif
