/* The decision for `use_session`: a session stands in for a token, and only roles with useSession count. */
#ifndef HOST_DECISION_BY_SESSION_H
#define HOST_DECISION_BY_SESSION_H

#include "host/decision/decide.h"
#include "host/sessions/record.h"

/* Members are set as far as the decision got. */
struct session_use {
    bool is_own_account;
    bool is_left_behind;         /* a shell on a shared account */
    const struct session *login; /* whose claims and age count: on an own account, the person's newest login */
    const struct role *run_out;  /* a role that a new login could use; or NULL */
};

bool decide_by_session(struct error *error, struct trace *trace, const struct deadline *deadline,
                       const struct config *config, const struct session *session, const char *service,
                       const char *required_groups, struct decision *decision, struct session_use *use);

#endif
