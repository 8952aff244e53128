/*
 * The one way from a token to a decision. The verifier and `explain` both call it, so they cannot disagree.
 *
 *     token -> hint -> signature or TokenReview -> claims -> binding -> identity -> deny -> roles -> single use
 *              (sandbox)                           (parsed only now)
 */
#ifndef HOST_DECISION_DECIDE_H
#define HOST_DECISION_DECIDE_H

#include "common/nolibs/clock.h"
#include "common/oidc/token.h"
#include "host/policy/policy.h"

struct login_request {
    const char *token;
    size_t cut_at; /* see struct authtok */
    const char *account, *service;
    const char *required_groups; /* the account must be in one of these, with commas between; or NULL */
    bool dry_run;                /* do not use up a single-use token */
    bool from_browser;           /* this host has just got the token by its own browser sign-in */
    struct list addresses;       /* for ADDRESS_AUDIENCE */
};

/* Members are set as far as the login got. */
struct decision {
    const struct source *source;
    bool verified; /* until then, `source` and `summary` are only the reader's hints */
    struct token_summary summary;
    const char *token_id;
    const char *audience; /* of a bound token, once its signature has verified */
    const char *payload;  /* once it has verified */
    const char *outage;   /* why keys past their ttl were used; or NULL */
    struct identity identity;
    struct login login;
    struct role_set roles;
    bool account_is_missing;           /* `no-role` only because the identity's own account has not been made */
    const struct error *account_error; /* see refusal_account_error() */
    const char *own_account;           /* see refusal_own_account() */
};

/* Returns whether the login is allowed. */
bool decide(struct error *error, struct trace *trace, const struct deadline *deadline, const struct config *config,
            const struct login_request *request, struct decision *decision);

/* Whether any role could open this account on this service, no matter who holds the role. */
bool decide_may_open(const struct config *config, const char *account, const char *service);

/* What went wrong on the way to a login that was allowed all the same, or NULL. */
const char *decision_caveat(const struct decision *decision);

#endif
