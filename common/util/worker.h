/* Processes that answer with a frame: our programs, and forks of this process. */
#ifndef COMMON_UTIL_WORKER_H
#define COMMON_UTIL_WORKER_H

#include "common/nolibs/subprocess.h"
#include "common/util/bytes.h"

/* For a program of ours: reads the next request on standard input. False unless one whole frame comes. */
bool worker_read_request(struct frame *out);

/*
 * Forks a worker, which has until `deadline_ms` to reply. Like fork(), it returns twice: in the worker, `out->pid` is
 * 0. `name` is for the error.
 */
bool worker_fork(struct error *error, const char *name, int64_t deadline_ms, struct subprocess *out);

/* In the fork: sends its reply, and exits. */
_Noreturn void worker_reply(const struct subprocess *self, const struct frame *reply);

/*
 * Sends the request, which may be NULL, and takes the worker's reply. Then it ends the worker, unless the worker is
 * persistent and has replied. A failure is `unavailable`.
 */
bool worker_collect(struct error *error, const char *name, struct subprocess *worker, const struct frame *request,
                    struct frame *out);

#endif
