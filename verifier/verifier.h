/* The verifier's tasks: see common/nolibs/verifier_protocol.h. */
#ifndef VERIFIER_VERIFIER_H
#define VERIFIER_VERIFIER_H

#include "common/nolibs/clock.h"
#include "common/nolibs/verifier_protocol.h"
#include "common/util/bytes.h"
#include "common/util/error.h"
#include "host/config/config.h"
#include "host/decision/decide.h"

/* The longest message and trace step that the verifier sends. */
enum {
    MAX_MESSAGE_BYTES = 400,
    MAX_TRACE_BYTES = 1100,
};

struct task {
    uid_t caller;                /* the application's real uid */
    const struct config *config; /* NULL for a task that needs none */
    struct deadline deadline;
    struct trace trace;
    struct frame request, reply;
};

/* main.c: tells the module by when this process will be done. */
void verify_announce(int64_t end_ms);

/* Each task adds its own fields to the reply, and returns whether the reason is `ok`. */

/* login.c */
bool verify_decide(struct error *error, struct task *task);
bool verify_use_session(struct error *error, struct task *task);
bool verify_look_up(struct error *error, struct task *task);
bool verify_browser_start(struct error *error, struct task *task);
bool verify_browser_wait(struct error *error, struct task *task);

/* session.c */
bool verify_open_session(struct error *error, struct task *task);
bool verify_close_session(struct error *error, struct task *task);

/* account.c */
bool verify_create_account(struct error *error, struct task *task);

/* The REPLY_NEW_ACCOUNT of a login that is allowed. Its data is NULL if no record has to change. */
struct bytes verify_owner_request(const struct decision *decision);

/* A field of the request, or "" if the field is absent. */
static inline const char *request_text(const struct task *task, enum verifier_tag tag)
{
    const char *text = task->request.field[tag].data;

    return text ? text : "";
}

#endif
