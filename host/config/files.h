/*
 * Reading a config and its drop-ins, but only when their writers have finished. The first half of a config can allow
 * more than the whole: a binding may still lack its last condition.
 */
#ifndef HOST_CONFIG_FILES_H
#define HOST_CONFIG_FILES_H

#include <stdint.h>
#include <sys/stat.h>

#include "common/util/bytes.h"
#include "common/util/error.h"
#include "common/util/list.h"

struct config_file {
    const char *path;
    struct bytes content;
    struct stat status; /* before it was read */
};

/* Called before each wait, with the time on clock_steady_ms() at which config_files_read() will give up. */
typedef void wait_listener(int64_t end_ms);

/*
 * Fills `out` with a struct config_file for the config, and then for each drop-in. All must be safe. It waits while
 * one has just changed and is still open for writing, and fails as `unavailable` after the `timeout` that the files
 * have so far. `listener` may be NULL.
 */
bool config_files_read(struct error *error, const char *path, wait_listener *listener, struct list *out);

/* Fails if one more drop-in of this size would take these files past a limit. */
bool config_files_have_room(struct error *error, const struct list *files, size_t size);

/* One file, or NULL if it is not safe or is being written. It does not wait. */
const struct config_file *config_file_read_alone(const char *path);

/* config_files_read() for a copy that is only being tested: without the ownership rule, and without waiting. */
bool config_files_read_copy(struct error *error, const char *path, struct list *out);

#endif
