/* Calling the verifier. Whatever becomes of that process, the result is a reply, and only a sound one says `ok`. */
#ifndef PAM_VERIFIER_H
#define PAM_VERIFIER_H

#include "common/nolibs/reason.h"
#include "common/nolibs/subprocess.h"
#include "common/nolibs/verifier_protocol.h"
#include "pam/attempt.h"
#include "pam/hangup.h"

/* All zeroes is a refusal. */
struct reply {
    enum reason reason;
    struct frame frame;
    struct subprocess verifier;  /* whose output the frame points into */
    const struct hangup *hangup; /* ends the wait for it; may be NULL */
    char detail[1024];           /* of a refusal that is the module's own */
};

/* A field of the reply, or NULL. */
const char *reply_text(const struct reply *reply, enum verifier_tag tag);

/* Replaces the reply with a refusal. */
void reply_refuse(struct reply *reply, enum reason reason, const char *format, ...) PRINTF_LIKE(3, 4);

void reply_forget(struct reply *reply);

/* Adds the attempt's own fields to the request, and replaces the reply. reply_forget() ends the process. */
void verifier_call(const struct attempt *attempt, const char *task, struct frame *request, struct reply *reply);

/* The same, but the call also ends, as a refusal, once `hangup` has a cause. */
void verifier_call_until(const struct attempt *attempt, const char *task, struct frame *request,
                         const struct hangup *hangup, struct reply *reply);

/* verifier_call() for TASK_DECIDE. */
void verifier_decide(const struct attempt *attempt, const char *token, size_t cut_at, struct reply *reply);

#endif
