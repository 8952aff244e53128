/*
 * Judging recorded sessions again. A login is refused unless all is known to be well. A session is the other way
 * round: it is ended only for what is known to be wrong.
 *
 * There are three steps, so that what may have to wait delays nothing before it. Each takes a list of struct judgement,
 * adds a struct ending to `endings` for each session that must end, and returns the judgements that need the next step.
 */
#ifndef COMMON_DECISION_REJUDGE_H
#define COMMON_DECISION_REJUDGE_H

#include "common/policy/roles.h"
#include "common/session/end.h"

struct judgement {
    const struct session *session;
    const struct config *config;

    /* Set by the steps. */
    struct identity identity;
    struct login login;
    struct role_set roles;
    struct list questions; /* for each of roles.pending: a struct question, or NULL if it does not matter */
};

/* Deny rules and requiredClaims, which need only the config. */
struct list rejudge_claims(const struct list *judgements, struct list *endings);

/* Roles and maxSession, which may need passwd. */
struct list rejudge_roles(const struct list *judgements, struct list *endings);

/* The same with RBAC's answers. Fails if some were missing. */
bool rejudge_rbac(struct error *error, const struct list *judgements, struct list *endings);

#endif
