/* Runs the helper for one request, without disturbing a host that is threaded, ignores SIGCHLD or has no stdin. */
#ifndef COMMON_HELPER_HELPER_H
#define COMMON_HELPER_HELPER_H

#include "common/helper/frame.h"

/*
 * Returns by the job's deadline, or a moment after it, and leaves no process behind. A reply that reports an
 * error is an `unavailable` failure too. Sets job->local_fault unless the fault is the server's or the
 * plugin's.
 */
bool helper_call(struct job *job, const char *mode, struct frame *request, struct frame *reply);

#endif
