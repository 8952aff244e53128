/*
 * Why something failed. A function that can fail takes a `struct error *`, fills it in, and returns false or NULL.
 * An error is for people to read: a caller that must tell failures apart gets a result that says which.
 */
#ifndef COMMON_UTIL_ERROR_H
#define COMMON_UTIL_ERROR_H

#include "common/nolibs/reason.h"
#include "common/util/arena.h"
#include "common/util/list.h"

/* The texts may hold anything that a token or a server sent, so escape them on output. */
struct error {
    enum reason reason;
    const char *detail;
    const char *expected, *actual; /* both or neither */
    const char *fix;               /* may be NULL */
};

/* Starts an error afresh. The other three add to it. */
void error_set(struct error *error, enum reason reason, const char *format, ...) PRINTF_LIKE(3, 4);
void error_compare(struct error *error, const char *expected, const char *actual);
void error_advise(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
void error_prefix(struct error *error, const char *context); /* "CONTEXT: " before the detail */

/* The same as expressions that are false, for `return FAIL(...)`. */
#define FAIL(...) (error_set(__VA_ARGS__), false)
#define ADVISE(...) (error_advise(__VA_ARGS__), false)

/* For a call whose caller has no use for the cause. */
#define IGNORE_ERROR (&(struct error){0})

/* On one line: the detail, the expected and actual values, and the fix. */
const char *error_message(const struct error *error);

/* The steps of a decision, for `explain` and for the module's `debug`. */

struct step {
    const char *name;
    struct error outcome; /* its reason is REASON_OK if the step passed */
};

struct trace {
    bool enabled;        /* else no step is kept */
    const char *current; /* the name of the step under way, for when it fails */
    struct list steps;   /* of struct step */
};

void trace_add(struct trace *trace, const char *name, struct error outcome);

/* Adds a step that passed. The arguments are evaluated only if the trace is enabled. */
#define TRACE(trace, name, ...)                                                                                        \
    ((trace)->enabled ? trace_add(trace, name, (struct error){.reason = REASON_OK, .detail = xformat(__VA_ARGS__)})    \
                      : (void)0)

#endif
