/*
 * Judging recorded sessions again, by the table in doc/sessions.md. A login is refused when there is doubt, but a
 * session is ended only when there is no doubt. So passwd and RBAC count as saying yes until they have said no, and a
 * first verdict needs neither.
 */
#ifndef HOST_SESSIONS_REJUDGE_H
#define HOST_SESSIONS_REJUDGE_H

#include "host/accounts/owner.h"
#include "host/cluster/cluster.h"
#include "host/policy/policy.h"
#include "host/sessions/census.h"
#include "host/sessions/notes.h"
#include "host/sessions/record.h"

#define NEVER INT64_MAX
#define MAX_SESSION_REASON "max-session"

enum {
    NOTICE_MS = 5 * 60 * 1000,          /* at least, from a warning to its ending */
    WARNING_MS = NOTICE_MS + 60 * 1000, /* before the limit, so that the timer gives the warning in time */
};

/* The identity of a recorded session. The token's dates, signature and binding are not checked again. */

/* The identity as it was at the login. Only deny rules can judge it, since its source may be gone. */
struct identity recorded_identity(const struct session *session);

/* Finds today's source, maps the claims, and applies requiredClaims. `out` is also set if only that last step fails. */
bool recorded_identity_today(struct error *error, const struct config *config, const struct session *session,
                             struct identity *out);

struct judgement {
    /* Set by the caller. */
    const struct session *session;
    const struct config *config; /* NULL while it cannot be read */
    const struct deny_index *bans;
    const struct map *owners;      /* see owner_index_make() */
    enum session_kind kind;        /* for a sudo or su, that of the login which it is in */
    const struct judgement *outer; /* for a sudo or su, that login's judgement; or NULL */
    bool has_sudo;                 /* for a shell */
    struct note note;

    /* Set by rejudge_prepare(). */
    const struct session *newest; /* whose claims and age count: for a shell the newest login, else the session */
    const char *denial;           /* or NULL */
    struct error refusal;         /* of the claims; its reason is REASON_OK if they pass */
    struct identity identity;
    struct role_set roles;
};

void rejudge_prepare(struct judgement *judgement);

/* What passwd and RBAC have said so far. It stays true for judgements from a later reading. All zeroes is nothing. */
struct answers {
    struct map *not_own; /* has the rejudge_account_key() of each account that is not its identity's own */
    struct rbac_batch rbac;
    bool asks_rbac; /* rejudge() adds to `rbac` each review on which its verdict depends */
};

/* NULL unless the verdict depends on passwd. Otherwise the same text for all judgements with the same question. */
const char *rejudge_account_key(const struct judgement *judgement);

/* Asks passwd, which may take any time. True only if the account is known not to be the identity's own. */
bool rejudge_account_is_lost(const struct judgement *judgement);

struct verdict {
    int64_t at_ms; /* on clock_boot_ms(); or NEVER, and then there is no ending */
    bool needs_notice;
    struct ending ending;
    int64_t max_session; /* for the note */
};

struct verdict rejudge(const struct judgement *judgement, struct answers *answers);

/* Whether the terminals have been told of this verdict. */
bool verdict_was_announced(const struct verdict *verdict, struct note note);

/* When its ending may really come, if a warning that is missing goes out now. */
int64_t verdict_end_ms(const struct verdict *verdict, struct note note);

#endif
