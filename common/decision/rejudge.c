#include "common/decision/rejudge.h"

#include <inttypes.h>

#include "common/cluster/survey.h"
#include "common/decision/own_account.h"
#include "common/decision/recorded.h"
#include "common/policy/deny.h"

enum {
    RBAC_MS = 20 * 1000 /* whatever `timeout` is, so that the timer's next run is never late */
};

static const struct ending *ending(const struct hearing *hearing, const char *reason, const char *detail,
                                   const char *message)
{
    return XCOPY((struct ending){hearing->session, reason, detail, message});
}

/* A ban may name the person as `sessions` shows them, or as today's config does. */
static bool is_denied(struct error *error, const struct hearing *hearing)
{
    const struct session *session = hearing->session;
    const struct identity *today = &hearing->identity;

    if (today->source && deny_evaluate(error, hearing->config, today, session->token_id) == RULE_HOLDS)
        return true;
    if (today->source && text_is(today->username, session->username))
        return false;

    const struct identity then = recorded_identity(session);
    return then.claims && deny_evaluate(error, hearing->config, &then, session->token_id) == RULE_HOLDS;
}

struct list rejudge_claims(const struct list *hearings, struct list *endings)
{
    struct list open = {0};

    for (size_t i = 0; i < hearings->count; i++) {
        struct hearing *hearing = (struct hearing *)hearings->at[i];
        struct error refusal, denial;
        bool is_accepted = recorded_identity_today(&refusal, hearing->config, hearing->session, &hearing->identity);

        if (is_denied(&denial, hearing))
            list_add(endings, ending(hearing, reason_name(REASON_DENIED), denial.detail,
                                     "this host's administrator has denied your access"));
        else if (hearing->session->closed)
            continue;
        else if (is_accepted)
            list_add(&open, hearing);
        else if (refusal.reason != REASON_UNAVAILABLE)
            list_add(endings, ending(hearing, reason_name(refusal.reason), refusal.detail,
                                     "this host no longer accepts the token that you signed in with"));
    }
    return open;
}

/* Why the session must end if these are its roles; or NULL. */
static const struct ending *judge(const struct hearing *hearing, const struct role_set *roles)
{
    const struct session *session = hearing->session;
    const char *no_role = reason_name(REASON_NO_ROLE), *cause = NULL;

    if (!roles->allows_login)
        cause = xformat("%s no longer has a role that allows the account %s on %s", hearing->identity.username,
                        session->account, session->service);
    for (size_t i = 0; !cause && i < session->unix_groups.count; i++)
        if (!map_get(roles->has_unix_group, session->unix_groups.at[i]))
            cause = xformat("%s no longer has a role that gives the group %s", hearing->identity.username,
                            (const char *)session->unix_groups.at[i]);
    if (cause)
        return ending(hearing, no_role, cause, cause);
    if (roles->allows_age)
        return NULL;
    return ending(hearing, "max-session",
                  xformat("it is %" PRId64 " s old, which is past maxSession", hearing->login.age_ms / 1000),
                  "it has reached its time limit; log in again");
}

/* Judges as if RBAC allowed every role that it has not refused. */
static const struct ending *judge_at_best(const struct hearing *hearing)
{
    struct role_set roles = roles_collect(hearing->config, &hearing->identity, &hearing->login);

    for (size_t i = 0; i < roles.pending.count; i++) {
        const struct question *question = i < hearing->questions.count ? hearing->questions.at[i] : NULL;

        if (!question || !question->is_refused)
            roles_add(&roles, ((const struct pending_review *)roles.pending.at[i])->role, &hearing->login);
    }
    return judge(hearing, &roles);
}

struct list rejudge_roles(const struct list *hearings, struct list *endings)
{
    struct list open = {0};

    for (size_t i = 0; i < hearings->count; i++) {
        struct hearing *hearing = (struct hearing *)hearings->at[i];
        struct login *login = &hearing->login;

        *login = own_account_look_up(hearing->config, &hearing->identity, hearing->session->account,
                                     hearing->session->service);
        login->age_ms = session_age_ms(hearing->session);
        if (login->own_account_is_unknown)
            login->own_account_error = NULL;
        hearing->roles = roles_collect(hearing->config, &hearing->identity, login);
        if (!judge(hearing, &hearing->roles))
            continue;

        const struct ending *certain = judge_at_best(hearing);
        if (certain)
            list_add(endings, certain);
        else
            list_add(&open, hearing);
    }
    return open;
}

bool rejudge_rbac(struct error *error, const struct list *hearings, struct list *endings)
{
    struct survey survey = {0};

    for (size_t i = 0; i < hearings->count; i++) {
        struct hearing *hearing = (struct hearing *)hearings->at[i];

        for (size_t j = 0; j < hearing->roles.pending.count; j++) {
            const struct pending_review *review = hearing->roles.pending.at[j];
            bool matters =
                role_allows(review->role, &hearing->login) && !map_get(hearing->roles.has_name, review->role->name);

            list_add(&hearing->questions,
                     matters ? survey_add(&survey, hearing->config, &hearing->identity, review) : NULL);
        }
    }

    bool answered = survey_run(error, &survey, RBAC_MS);
    for (size_t i = 0; i < hearings->count; i++) {
        const struct ending *certain = judge_at_best(hearings->at[i]);

        if (certain)
            list_add(endings, certain);
    }
    return answered;
}
