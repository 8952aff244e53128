/*
 * Ending sessions. One that owns its audit session has every process with that id. Any other has its application and
 * that one's descendants.
 */
#ifndef COMMON_SESSION_END_H
#define COMMON_SESSION_END_H

#include "common/session/record.h"

struct ending {
    const struct session *session;
    const char *reason, *detail; /* for the log */
    const char *message;         /* for its terminals */
};

/* Takes a list of struct ending, and at most a few seconds. Fails if some process is still there. */
bool session_end_all(struct error *error, const struct list *endings);

#endif
