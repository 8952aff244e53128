/* The second half of a decision: from an identity to a login. A real login and a simulated one share it. */
#ifndef HOST_DECISION_AUTHORIZE_H
#define HOST_DECISION_AUTHORIZE_H

#include "host/decision/decide.h"
#include "host/sessions/record.h"

/* Where the policy learns what is not in the config or in the identity. */
struct facts {
    /* For a real login, these are own_account_look_up() and rbac_resolve(). */
    struct login (*look_up_account)(const struct config *config, const struct identity *identity, const char *account,
                                    const char *service);
    bool (*ask_rbac)(struct error *error, struct trace *trace, const struct deadline *deadline,
                     const struct config *config, const struct identity *identity, const struct login *login,
                     struct role_set *roles);
    const struct deadline *deadline;
    bool uses_session; /* a session stands in for a token */
    int64_t age_ms;    /* of that session */
};

/* Applies deny rules and roles to the decision's identity and token_id, and fills in the rest of the decision. */
bool authorize(struct error *error, struct trace *trace, const struct config *config, const struct facts *facts,
               const struct login_request *request, struct decision *decision);

/* The decision for `use_session`: a session stands in for a token, and only roles with useSession count. */

/* Members are set as far as the decision got. */
struct session_use {
    bool is_own_account;
    bool is_left_behind;             /* a shell on a shared account, whose login has logged out */
    const struct session *login;     /* whose claims and age count: on an own account, the person's newest login */
    const struct role *expired_role; /* a role that fails only because its useSession has passed; or NULL */
};

bool decide_by_session(struct error *error, struct trace *trace, const struct deadline *deadline,
                       const struct config *config, const struct session *session, const char *service,
                       const char *required_groups, struct decision *decision, struct session_use *use);

#endif
