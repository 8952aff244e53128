/* From an identity to its roles, and from roles to a login. What needs passwd or a cluster is passed in. */
#ifndef COMMON_POLICY_ROLES_H
#define COMMON_POLICY_ROLES_H

#include "common/policy/identity.h"

/* What is being asked for. */
struct login {
    const char *account, *service;
    const char *own_account_error;            /* why the account is not the identity's own; NULL if it is */
    bool own_account_is_missing;              /* it would be, but it is not in passwd */
    bool own_account_is_unknown;              /* passwd or the like gave no answer, so it may be */
    const struct error *own_account_obstacle; /* the name is theirs, but the account is tied, or cannot be made */
    struct bytes new_account; /* if it is the identity's own, but has yet to be made: see REPLY_NEW_ACCOUNT */
    int64_t age_ms;           /* of the session, if the identity comes from one */
    bool uses_session;        /* that session stands in for a token, so only roles with useSession count */
};

/* A role that the identity holds if a cluster says so. */
struct pending_review {
    const struct role *role;
    const struct rbac *rbac;
};

struct role_set {
    struct list names;       /* of the roles that are held */
    bool allows_login;       /* one of them does */
    bool allows_age;         /* and the session is within the maxSession of one that does */
    struct list unix_groups; /* of all that allow the login */
    struct list pending;     /* of struct pending_review */
    struct list unanswered;  /* names of pending roles that would have mattered, had their cluster answered */
    const char *unanswered_cause;
    struct map *has_name, *has_unix_group;
    struct map *has_group; /* the identity's */
};

/* The roles from serviceAccountRoles and from bindings. */
struct role_set roles_collect(const struct config *config, const struct identity *identity, const struct login *login);

void roles_add(struct role_set *roles, const struct role *role, const struct login *login);

/* Whether holding this role too would change the decision or the groups. */
bool roles_would_matter(const struct role_set *roles, const struct role *role, const struct login *login);

bool role_lists_service(const struct role *role, const char *service);
bool role_allows(const struct role *role, const struct login *login);

/* The entry of serviceAccountRoles that wins for a ServiceAccount; NULL means defaultRoles. */
const struct account_roles *roles_entry_for(const struct identity *identity);

/* Whether the binding has no `users` or `groups`, or the identity is in one. */
bool binding_covers(const struct binding *binding, const struct identity *identity, const struct role_set *roles);

#endif
