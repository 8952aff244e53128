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

/* Each adds its own fields to the reply, and returns whether the reason is `ok`. */
bool verify_decide(struct error *error, struct task *task);
bool verify_use_session(struct error *error, struct task *task);
bool verify_look_up(struct error *error, struct task *task);
bool verify_browser_start(struct error *error, struct task *task);
bool verify_browser_wait(struct error *error, struct task *task);
bool verify_create_account(struct error *error, struct task *task);
bool verify_open_session(struct error *error, struct task *task);
bool verify_close_session(struct error *error, struct task *task);

/* The REPLY_NEW_ACCOUNT of a login that is allowed. Its data is NULL if no record has to change. */
struct bytes verify_owner_request(const struct decision *decision);

/* Tells the module by when this process will be done. */
void verify_announce(int64_t end_ms);

#endif
