/* How our programs shed what they inherit from the application. */
#ifndef COMMON_UTIL_PRIVILEGES_H
#define COMMON_UTIL_PRIVILEGES_H

#include <stdbool.h>

/* Drops the real ids of whoever ran sudo or su, and with them that user's right to signal this process. */
bool privileges_drop_caller(void);

/*
 * Lifts the resource limits that the caller of su may have made tight. Returns false if a limit is still too low:
 * in a container, even root may not raise a hard limit.
 */
bool privileges_lift_limits(void);

/* If this process is root, it becomes FETCH_USER. It also forbids debugging and new privileges. Sets errno. */
bool privileges_drop_root(void);

#endif
