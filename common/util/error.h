/*
 * Why something failed. A function that can fail takes a `struct error *`, fills it in, and returns false or NULL.
 * An error is for people to read: a caller that must tell failures apart gets a result that says which.
 */
#ifndef COMMON_UTIL_ERROR_H
#define COMMON_UTIL_ERROR_H

#include "common/nolibs/reason.h"
#include "common/util/arena.h"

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

#endif
