/* From an identity to its roles, and from roles to a login. What needs passwd or a cluster is passed in. */
#ifndef HOST_POLICY_ROLES_H
#define HOST_POLICY_ROLES_H

#include "host/policy/identity.h"

/* What is being asked for. */
struct login {
    const char *account, *service;
    const char *own_account_error;            /* why the account is not the identity's own; NULL if it is */
    bool own_account_is_missing;              /* it would be, but it is not in passwd */
    bool own_account_is_unknown;              /* passwd or the like gave no answer, so it may be */
    const struct error *own_account_obstacle; /* the name fits, but the account is another's, or cannot be made */
    const char *own_account_name;             /* which account is the identity's own, if this one is not; or NULL */
    const char *no_owner_cause;               /* why this login cannot record its owner, if it has none; or NULL */
    enum {
        OWNER_KEEP,
        OWNER_UPDATE, /* the identity's record has an old name */
        OWNER_CLAIM,  /* the account has no owner yet */
        OWNER_CREATE, /* the account has yet to be made */
    } owner_change;
    int64_t age_ms;    /* of the session that stands in for a token */
    bool uses_session; /* there is such a session, so only roles with useSession count */
};

/* A role that the identity holds if a cluster says so. */
struct pending_review {
    const struct role *role;
    const struct rbac *rbac;
};

/* One way in which the identity holds a role, or may hold it. */
struct role_grant {
    const struct role *role;
    const struct binding *binding; /* NULL for serviceAccountRoles and defaultRoles */
};

struct role_set {
    struct list names;       /* of the roles that are held */
    bool allows_login;       /* one of them does */
    struct list unix_groups; /* of all that allow the login */
    struct list grants;      /* of struct role_grant: also those that are pending */
    struct list pending;     /* of struct pending_review */
    struct list unanswered;  /* names of pending roles that would have mattered, had their cluster answered */
    const char *unanswered_cause;
    int64_t time; /* at which they were collected */
    struct map *has_name, *has_unix_group;
    struct map *has_group; /* the identity's */
};

/* The roles from serviceAccountRoles, and from the bindings that have not expired at `now`. */
struct role_set roles_collect(const struct config *config, const struct identity *identity, const struct login *login,
                              int64_t now);

/* The longest maxSession among the grants whose role allows the login. 0 if one has no limit. */
int64_t roles_max_session(const struct list *grants, const struct login *login);

void roles_add(struct role_set *roles, const struct role *role, const struct login *login);

/* Whether a role that is held opens people's own accounts on the login's service. */
bool roles_open_own_account(const struct role_set *roles, const struct login *login);

/* Whether holding this role too would change the decision or the groups. */
bool roles_would_matter(const struct role_set *roles, const struct role *role, const struct login *login);

bool role_lists_service(const struct role *role, const char *service);
bool role_opens_own_account(const struct role *role, const char *service);

/* The first, for any service; or NULL. */
const struct role *role_that_lists_account(const struct config *config, const char *account);
bool role_allows(const struct role *role, const struct login *login);

/* The entry of serviceAccountRoles that wins for a ServiceAccount; NULL means defaultRoles. */
const struct account_roles *roles_entry_for(const struct identity *identity);

/* Whether the binding has no `users` or `groups`, or the identity is in one. */
bool binding_covers(const struct binding *binding, const struct identity *identity, const struct role_set *roles);

#endif
