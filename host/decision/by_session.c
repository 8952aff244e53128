#include "host/decision/by_session.h"

#include <inttypes.h>

#include "common/util/file.h"
#include "host/accounts/own_account.h"
#include "host/cluster/rbac.h"
#include "host/decision/authorize.h"
#include "host/policy/deny.h"
#include "host/sessions/census.h"
#include "host/sessions/newest.h"
#include "host/sessions/notes.h"
#include "host/sessions/recorded.h"

/* Also if its claims no longer pass requiredClaims. Without a source today, it is the identity at the login. */
static struct identity identity_of(const struct config *config, const struct session *session)
{
    struct identity identity = {0};

    recorded_identity_today(IGNORE_ERROR, config, session, &identity);
    return identity.source ? identity : recorded_identity(session);
}

/* The role with the longest useSession that fails only for the age. */
static const struct role *find_run_out(const struct decision *decision)
{
    const struct list *grants = &decision->roles.grants;
    struct login at_once = decision->login;
    const struct role *longest = NULL;

    at_once.age_ms = 0;
    for (size_t i = 0; i < grants->count; i++) {
        const struct role *role = ((const struct role_grant *)grants->at[i])->role;

        if (!role_allows(role, &at_once) || role_allows(role, &decision->login))
            continue;
        if (!longest || role->use_session > longest->use_session)
            longest = role;
    }
    return longest;
}

bool decide_by_session(struct error *error, struct trace *trace, const struct deadline *deadline,
                       const struct config *config, const struct session *session, const char *service,
                       const char *required_groups, struct decision *decision, struct session_use *use)
{
    const struct login_request request = {
        .account = session->account, .service = service, .required_groups = required_groups};
    enum session_kind kind =
        census_kind(&(struct census){0}, session, session->closed && notes_get(notes_read(), session).was_hung_up);

    *decision = (struct decision){.verified = true, .token_id = session->token_id};
    *use = (struct session_use){.login = session};
    /* Another config may have another source of the same name, or trust other keys. */
    if (!file_is_same(session->config, config->node->file))
        return FAIL(error, REASON_NO_ROLE, "the session was admitted by another config, %s", session->config);
    if (kind == SESSION_JOB)
        return FAIL(error, REASON_NO_ROLE, "the session has logged out, and has no terminal left");

    struct identity own = identity_of(config, session);
    if (!own_account_find_names(error, config, &own, session->account))
        return false;
    use->is_own_account = !own_account_look_up(config, &own, session->account, service).own_account_error;
    if (use->is_own_account)
        use->login = newest_login(error, session);
    if (!use->login || !recorded_identity_today(error, config, use->login, &decision->identity))
        return false;
    decision->source = decision->identity.source;
    /* A new login does not revive a session that is itself denied, as one from a stolen laptop is. */
    if (use->login != session && deny_evaluate(error, config, &own, session->token_id) != RULE_FAILS)
        return false;
    decision->token_id = use->login->token_id;
    decision->payload = use->login->claims;

    /* On a shared account, anyone could have come back to a shell. */
    use->is_left_behind = kind == SESSION_SHELL && !use->is_own_account;
    const struct facts facts = {
        .look_up_account = own_account_look_up,
        .ask_rbac = rbac_resolve,
        .deadline = deadline,
        .uses_session = true,
        .age_ms = use->is_left_behind ? INT64_MAX : session_age_ms(use->login),
    };
    if (authorize(error, trace, config, &facts, &request, decision))
        return true;
    if (error->reason != REASON_NO_ROLE)
        return false;

    use->run_out = find_run_out(decision);
    if (use->is_left_behind)
        return ADVISE(error, "on a shared account, a session counts only until its logout");
    return ADVISE(error,
                  "it needs one for this account and service whose useSession is over the login's age, %" PRId64 " s",
                  facts.age_ms / 1000);
}
