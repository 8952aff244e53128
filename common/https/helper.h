/* Runs the fetch helper for one request, or keeps it for several. */
#ifndef COMMON_HTTPS_HELPER_H
#define COMMON_HTTPS_HELPER_H

#include "common/https/protocol.h"
#include "common/nolibs/clock.h"
#include "common/nolibs/subprocess.h"

/* Whose fault a failure is. Only FAULT_SERVER counts as an outage, which is recorded for other logins. */
enum fault {
    FAULT_NONE,
    FAULT_SERVER, /* or the plugin's */
    FAULT_HELPER,
    FAULT_CONFIG,
};

/* Names the helper. With NULL, or without this call, helper_path() finds the helper by helper_locate(). */
void helper_choose(const char *path);
const char *helper_path(void);

/*
 * Returns by the deadline, or a moment after it. Any fault is `unavailable`. With `persistent` NULL, it leaves no
 * process behind. Otherwise the helper stays in `*persistent` with its connections, unless the call fails.
 * `*persistent` starts as zeros, and the caller ends it with subprocess_end().
 */
enum fault helper_call(struct error *error, const struct deadline *deadline, const char *mode,
                       struct subprocess *persistent, struct frame *request, struct frame *reply);

/* Starts a helper for the next HTTPS request, so that it loads its libraries while the caller does other work. */
void helper_start_early(void);

/* Ends that helper, if no request has taken it. */
void helper_end_unused(void);

/* One of our programs in libexec, by locate_program(). */
const char *helper_locate(const char *name);

#endif
