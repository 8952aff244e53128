#include "common/decision/rejudge.h"

#include <inttypes.h>

#include "common/cluster/rbac_batch.h"
#include "common/decision/own_account.h"
#include "common/decision/recorded.h"
#include "common/policy/deny.h"

enum {
    RBAC_MS = 20 * 1000 /* whatever `timeout` is, so that the timer's next run is never late */
};

static const struct ending *ending(const struct judgement *judgement, const char *reason, const char *detail,
                                   const char *message)
{
    return XCOPY((struct ending){judgement->session, reason, detail, message});
}

/* A ban may name the person as `sessions` shows them, or as today's config does. */
static bool is_denied(struct error *error, const struct judgement *judgement)
{
    const struct session *session = judgement->session;
    const struct identity *today = &judgement->identity;

    if (today->source && deny_evaluate(error, judgement->config, today, session->token_id) == RULE_HOLDS)
        return true;
    if (today->source && text_is(today->username, session->username))
        return false;

    const struct identity then = recorded_identity(session);
    return then.claims && deny_evaluate(error, judgement->config, &then, session->token_id) == RULE_HOLDS;
}

/* A sudo that used the session has logged out with it. */
static bool has_logged_out(const struct session *session, const struct map *by_id)
{
    const struct session *login = session->inside ? map_get(by_id, session->inside) : session;

    return session->closed || !login || login->closed;
}

struct list rejudge_claims(const struct list *judgements, struct list *endings)
{
    struct map *by_id = map_new();
    struct list open = {0};

    for (size_t i = 0; i < judgements->count; i++) {
        const struct session *session = ((const struct judgement *)judgements->at[i])->session;

        map_put(by_id, session->id, session);
    }
    for (size_t i = 0; i < judgements->count; i++) {
        struct judgement *judgement = (struct judgement *)judgements->at[i];
        struct error refusal, denial;
        bool is_accepted =
            recorded_identity_today(&refusal, judgement->config, judgement->session, &judgement->identity);

        if (is_denied(&denial, judgement))
            list_add(endings, ending(judgement, reason_name(REASON_DENIED), denial.detail,
                                     "this host's administrator has denied your access"));
        else if (has_logged_out(judgement->session, by_id))
            continue;
        else if (is_accepted)
            list_add(&open, judgement);
        else if (refusal.reason != REASON_UNAVAILABLE)
            list_add(endings, ending(judgement, reason_name(refusal.reason), refusal.detail,
                                     "this host no longer accepts the token that you signed in with"));
    }
    return open;
}

/* Why the session must end if these are its roles; or NULL. */
static const struct ending *judge(const struct judgement *judgement, const struct role_set *roles)
{
    const struct session *session = judgement->session;
    const char *no_role = reason_name(REASON_NO_ROLE), *cause = NULL;

    if (!roles->allows_login)
        cause = xformat("%s no longer has a role that allows the account %s on %s", judgement->identity.username,
                        session->account, session->service);
    for (size_t i = 0; !cause && i < session->unix_groups.count; i++)
        if (!map_get(roles->has_unix_group, session->unix_groups.at[i]))
            cause = xformat("%s no longer has a role that gives the group %s", judgement->identity.username,
                            (const char *)session->unix_groups.at[i]);
    if (cause)
        return ending(judgement, no_role, cause, cause);
    if (roles->allows_age)
        return NULL;
    return ending(judgement, "max-session",
                  xformat("it is %" PRId64 " s old, which is past maxSession", judgement->login.age_ms / 1000),
                  "it has reached its time limit; log in again");
}

/* Judges as if RBAC allowed every role that it has not refused. */
static const struct ending *judge_at_best(const struct judgement *judgement)
{
    struct role_set roles = roles_collect(judgement->config, &judgement->identity, &judgement->login);

    for (size_t i = 0; i < roles.pending.count; i++) {
        const struct question *question = i < judgement->questions.count ? judgement->questions.at[i] : NULL;

        if (!question || !question->is_refused)
            roles_add(&roles, ((const struct pending_review *)roles.pending.at[i])->role, &judgement->login);
    }
    return judge(judgement, &roles);
}

struct list rejudge_roles(const struct list *judgements, struct list *endings)
{
    struct list open = {0};

    for (size_t i = 0; i < judgements->count; i++) {
        struct judgement *judgement = (struct judgement *)judgements->at[i];
        struct login *login = &judgement->login;

        *login = own_account_look_up(judgement->config, &judgement->identity, judgement->session->account,
                                     judgement->session->service);
        login->age_ms = session_age_ms(judgement->session);
        if (login->own_account_is_unknown)
            login->own_account_error = NULL;
        judgement->roles = roles_collect(judgement->config, &judgement->identity, login);
        if (!judge(judgement, &judgement->roles))
            continue;

        const struct ending *certain = judge_at_best(judgement);
        if (certain)
            list_add(endings, certain);
        else
            list_add(&open, judgement);
    }
    return open;
}

bool rejudge_rbac(struct error *error, const struct list *judgements, struct list *endings)
{
    struct rbac_batch batch = {0};

    for (size_t i = 0; i < judgements->count; i++) {
        struct judgement *judgement = (struct judgement *)judgements->at[i];

        for (size_t j = 0; j < judgement->roles.pending.count; j++) {
            const struct pending_review *review = judgement->roles.pending.at[j];
            bool matters =
                role_allows(review->role, &judgement->login) && !map_get(judgement->roles.has_name, review->role->name);

            list_add(&judgement->questions,
                     matters ? rbac_batch_add(&batch, judgement->config, &judgement->identity, review) : NULL);
        }
    }

    bool answered = rbac_batch_run(error, &batch, RBAC_MS);
    for (size_t i = 0; i < judgements->count; i++) {
        const struct ending *certain = judge_at_best(judgements->at[i]);

        if (certain)
            list_add(endings, certain);
    }
    return answered;
}
