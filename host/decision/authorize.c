/* The second half of a decision: from an identity to a login. The identity comes from a token, or from a session. */
#include "host/decision/authorize.h"

#include <inttypes.h>

#include "common/util/file.h"
#include "common/util/text.h"
#include "host/accounts/account_status.h"
#include "host/cluster/cluster.h"
#include "host/policy/policy.h"
#include "host/sessions/census.h"
#include "host/sessions/newest.h"
#include "host/sessions/notes.h"
#include "host/sessions/rejudge.h"

static void trace_service_account(struct trace *trace, const struct identity *identity)
{
    const struct source *source = identity->source;

    if (!source->is_cluster || !trace->enabled)
        return;

    const struct account_roles *entry = roles_entry_for(identity);
    if (entry)
        TRACE(trace, "roles", "\"%s\" in serviceAccountRoles gives %s", entry->pattern, list_show(&entry->roles));
    else
        TRACE(trace, "roles", "nothing in serviceAccountRoles matches, and defaultRoles gives %s",
              list_show(&source->default_roles));
}

static bool pass_deny_rules(struct error *error, struct trace *trace, const struct config *config, const char *account,
                            struct decision *decision)
{
    trace->current = "deny";
    if (!config->no_host && !own_account_find_names(error, config, &decision->identity, account))
        return false;
    if (deny_evaluate(error, config, &decision->identity, decision->token_id) != RULE_FAILS)
        return false;
    if (config->deny.count)
        TRACE(trace, "deny", "no deny rule applies");
    return true;
}

/* Only a role with ownAccount can make someone the owner of an account. A role that lists the account cannot. */
static void note_owner_change(struct trace *trace, struct decision *decision)
{
    struct login *login = &decision->login;

    if (!roles_open_own_account(&decision->roles, login)) {
        login->no_owner_cause = NULL;
        if (login->owner_change != OWNER_UPDATE)
            login->owner_change = OWNER_KEEP;
    }
    if (login->owner_change == OWNER_CREATE)
        TRACE(trace, "login", "the account does not exist yet, and this login would make it");
    if (login->owner_change == OWNER_CLAIM)
        TRACE(trace, "login", "the account has no owner yet, and this login would record one");
}

/*
 * For members of the groups in require_group, sshd reads authorized keys only from root's files. On any other account,
 * a person could plant a key that outlives a deny rule. sshd knows only the groups in passwd. For other services, a
 * group that a role gives counts too.
 */
static bool check_required_groups(struct error *error, const struct login_request *request,
                                  const struct decision *decision)
{
    const struct list groups = text_split(request->required_groups, ",");

    if (!text_is(request->service, "sshd") && list_shared(&groups, &decision->roles.unix_groups))
        return true;
    if (decision->login.owner_change == OWNER_CREATE) {
        /* The account does not exist yet. It will be made in the memberOf group. */
        if (list_has(&groups, decision->source->own_account->member_of))
            return true;
    } else if (account_is_in_any(request->account, &groups)) {
        return true;
    }
    error_set(error, REASON_CONFIG, "the account \"%s\" is in none of the groups of require_group, %s",
              request->account, list_show(&groups));
    return ADVISE(error, "run pam-k8s-oidc enable again");
}

bool authorize(struct error *error, struct trace *trace, const struct config *config, const struct facts *facts,
               const struct login_request *request, struct decision *decision)
{
    const struct identity *identity = &decision->identity;
    struct role_set *roles = &decision->roles;

    TRACE(trace, "identity", "\"%s\", in the groups %s", identity->username, list_show(&identity->groups));
    if (!pass_deny_rules(error, trace, config, request->account, decision))
        return false;

    struct login login = facts->look_up_account(config, identity, request->account, request->service);
    login.uses_session = facts->uses_session;
    login.age_ms = facts->age_ms;
    trace->current = "roles";
    trace_service_account(trace, identity);
    *roles = roles_collect(config, identity, &login, clock_wall_ms() / 1000);
    decision->login = login;

    bool answered = facts->ask_rbac(error, trace, facts->deadline, config, identity, &login, roles);
    list_sort(&roles->names);
    if (!answered && !roles->allows_login)
        return false;
    if (roles->names.count)
        TRACE(trace, "roles", "has the roles %s", list_show(&roles->names));

    trace->current = "login";
    if (!roles->allows_login) {
        decision->account_is_missing = refusal_lacks_only_the_account(&login, roles);
        decision->account_error = refusal_account_error(&login, roles);
        decision->own_account = refusal_own_account(&login, roles);
        refuse_no_role(error, trace, config, identity, &login, roles);
        return false;
    }
    if (request->required_groups && !check_required_groups(error, request, decision))
        return false;
    TRACE(trace, "login", "a role allows the account \"%s\" on %s", login.account, login.service);
    note_owner_change(trace, decision);
    if (roles->unix_groups.count)
        TRACE(trace, "login", "the session joins the local groups %s", list_show(&roles->unix_groups));
    return true;
}

/* The decision for `use_session`: a session stands in for a token, and only roles with useSession count. */

/*
 * The session's identity under today's config, even if its claims no longer pass requiredClaims. If its source is gone,
 * this is the identity that was recorded at the login.
 */
static struct identity session_identity(const struct config *config, const struct session *session)
{
    struct identity identity = {0};

    recorded_identity_today(IGNORE_ERROR, config, session, &identity);
    if (!identity.source)
        return recorded_identity(session);
    return identity;
}

/* Of the roles that fail only because of the login's age, the one with the longest useSession; or NULL. */
static const struct role *find_expired_role(const struct decision *decision)
{
    struct login new_login = decision->login;
    const struct role *longest = NULL;

    new_login.age_ms = 0;
    FOR_EACH (const struct role_grant *grant, &decision->roles.grants) {
        const struct role *role = grant->role;

        if (!role_allows(role, &new_login) || role_allows(role, &decision->login))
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
    bool was_hung_up = session->closed && notes_get(notes_read(), session).was_hung_up;
    enum session_kind kind = census_kind(&(struct census){0}, session, was_hung_up);

    *decision = (struct decision){.verified = true, .token_id = session->token_id};
    *use = (struct session_use){.login = session};
    /* Another config may have another source of the same name, or trust other keys. */
    if (!file_is_same(session->config, config->node->file))
        return FAIL(error, REASON_NO_ROLE, "the session was admitted by another config, %s", session->config);
    if (kind == SESSION_JOB)
        return FAIL(error, REASON_NO_ROLE, "the session has logged out, and has no terminal left");

    struct identity own = session_identity(config, session);
    if (!own_account_find_names(error, config, &own, session->account))
        return false;
    use->is_own_account = !own_account_look_up(config, &own, session->account, service).own_account_error;
    if (use->is_own_account)
        use->login = newest_login(error, session);
    if (!use->login)
        return false;
    if (!recorded_identity_today(error, config, use->login, &decision->identity))
        return false;
    decision->source = decision->identity.source;
    /* A new login does not revive a session that is itself denied, such as a session from a stolen laptop. */
    if (use->login != session && deny_evaluate(error, config, &own, session->token_id) != RULE_FAILS)
        return false;
    decision->token_id = use->login->token_id;
    decision->payload = use->login->claims;

    /* On a shared account, anyone could have attached to a shell that was left after the logout. */
    use->is_left_behind = kind == SESSION_SHELL && !use->is_own_account;

    struct facts facts = {
        .look_up_account = own_account_look_up,
        .ask_rbac = rbac_resolve,
        .deadline = deadline,
        .uses_session = true,
        .age_ms = session_age_ms(use->login),
    };
    if (use->is_left_behind)
        facts.age_ms = INT64_MAX; /* older than any useSession */
    if (authorize(error, trace, config, &facts, &request, decision))
        return true;
    if (error->reason != REASON_NO_ROLE)
        return false;

    use->expired_role = find_expired_role(decision);
    if (use->is_left_behind)
        return ADVISE(error, "on a shared account, a session counts only until its logout");
    return ADVISE(
        error,
        "the session needs a role for this account and service whose useSession is over the login's age, %" PRId64 " s",
        facts.age_ms / 1000);
}
