/* Runs the fetch helper for one request, or keeps it for several. */
#ifndef COMMON_HTTPS_HELPER_H
#define COMMON_HTTPS_HELPER_H

#include "common/https/protocol.h"
#include "common/nolibs/clock.h"

/* Whose fault a failure is. Only the server's is an outage, which other logins are told of. */
enum fault {
    FAULT_NONE,
    FAULT_SERVER, /* or the plugin's */
    FAULT_HELPER,
    FAULT_CONFIG,
};

/* A program calls this once. Without a path, it takes the helper that was installed or moved together with itself. */
void helper_choose(const char *path);
const char *helper_path(void);

/* Returns by the deadline, or a moment after it, and leaves no process behind. Any fault is `unavailable`. */
enum fault helper_call(struct error *error, const struct deadline *deadline, const char *mode, struct frame *request,
                       struct frame *reply);

/*
 * The same for HTTPS, but the helper stays in `kept` with its connections, unless the call fails. `kept` starts as
 * zeros, and the caller ends it with subprocess_end().
 */
enum fault helper_call_kept(struct error *error, const struct deadline *deadline, struct subprocess *kept,
                            const char *mode, struct frame *request, struct frame *reply);

#endif
