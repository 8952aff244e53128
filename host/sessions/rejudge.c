/* Judging recorded sessions again, by the table in doc/sessions.md. */
#include "host/sessions/rejudge.h"

#include <inttypes.h>
#include <sys/param.h>

#include "common/nolibs/clock.h"
#include "host/accounts/account_status.h"
#include "host/policy/policy.h"
#include "host/sessions/newest.h"

#define AT_ONCE INT64_MIN

/* Until when some grants allow a session, on clock_boot_ms(). */
struct limits {
    int64_t roles_ms;       /* its service, its account and all its groups */
    const char *lost_group; /* that ends first; or NULL if that is the login itself */
    int64_t age_ms;         /* also within a maxSession */
};

/* The identity of a recorded session, by today's config. */

static struct sign_in recorded_sign_in(const struct session *session)
{
    return (struct sign_in){.time = session->sign_in_time, .token_id = session->sign_in_token_id};
}

struct identity recorded_identity(const struct session *session)
{
    return (struct identity){.source = XCOPY((struct source){.name = session->source}),
                             .claims = session_claims(IGNORE_ERROR, session),
                             .username = session->username,
                             .groups = session->groups,
                             .sign_in = recorded_sign_in(session)};
}

/* A source may be renamed, or get another audience, but not both at once. */
static const struct source *find_source(struct error *error, const struct config *config, const char *name,
                                        const json_t *claims)
{
    const struct source *source = config_source(config, name);
    struct token token = {.issuer = json_text(claims, "iss")};

    if (token.issuer && source && list_has(&source->issuers, token.issuer))
        return source;
    if (token.issuer && json_to_list(json_object_get(claims, "aud"), &token.audiences))
        source = route_source(IGNORE_ERROR, config, &token);
    else
        source = NULL;
    if (!source)
        error_set(error, REASON_UNKNOWN_ISSUER, "the config no longer has the source \"%s\" with this issuer", name);
    return source;
}

bool recorded_identity_today(struct error *error, const struct config *config, const struct session *session,
                             struct identity *out)
{
    const json_t *claims = session_claims(error, session);
    struct identity identity = {0};

    if (!claims)
        return false;

    const struct source *source = find_source(error, config, session->source, claims);
    if (!source || !identity_of_claims(error, source, claims, &identity))
        return false;
    if (source_uses_review(source) && session->groups.count)
        identity.groups = session->groups;
    identity.sign_in = recorded_sign_in(session);
    *out = identity;
    return claims_require(error, source, claims);
}

/* Preparing a judgement */

/* A ban on the newest login's groups or claims also bans this session. A ban on its token or its sign-in does not. */
static const char *find_denial_of(const struct judgement *judgement, struct identity identity)
{
    const struct session *session = judgement->session;
    struct error error;

    identity.sign_in = recorded_sign_in(session);
    identity.recorded_names = owner_index_names(judgement->owners, &identity);
    if (!identity.claims || !deny_index_holds(&error, judgement->bans, &identity, session->token_id))
        return NULL;
    return error.detail;
}

/* A ban may name the person as `sessions` shows them, or as today's config does. */
static const char *find_denial(const struct judgement *judgement)
{
    const struct identity *today = &judgement->identity;

    if (today->source) {
        const char *denial = find_denial_of(judgement, *today);

        if (denial || text_is(today->username, judgement->newest->username))
            return denial;
    }
    return find_denial_of(judgement, recorded_identity(judgement->newest));
}

static void read_identity(struct judgement *judgement)
{
    judgement->identity = (struct identity){0};
    if (!judgement->config)
        judgement->refusal = (struct error){.reason = REASON_UNAVAILABLE};
    else if (recorded_identity_today(&judgement->refusal, judgement->config, judgement->newest, &judgement->identity))
        judgement->refusal = (struct error){.reason = REASON_OK};
}

/*
 * Assumes that the account is the person's own if its name fits. The same if it was their own at the login, because
 * their username may have changed.
 */
static struct login assumed_login(const struct judgement *judgement)
{
    const struct identity *identity = &judgement->identity;
    const struct session *session = judgement->session;
    struct login login = own_account_assume(judgement->config, identity, session->account, session->service);

    if (!session->shares_account && match_account_of(identity->source->own_account, identity->username))
        login.own_account_error = NULL;
    return login;
}

/* The assumed_login(), unless passwd has said that the account is not the person's own. */
static struct login login_of(const struct judgement *judgement, const struct answers *answers)
{
    struct login login = assumed_login(judgement);

    if (!answers->not_own)
        return login;

    const char *key = rejudge_account_key(judgement);
    if (key && map_get(answers->not_own, key))
        login.own_account_error = "passwd says so";
    return login;
}

static void use_claims_of(struct judgement *judgement, const struct session *login)
{
    judgement->newest = login;
    read_identity(judgement);
    judgement->denial = find_denial(judgement);
}

void rejudge_prepare(struct judgement *judgement)
{
    const struct session *session = judgement->session;
    const struct session *own_login = session;

    if (session->inside_is_owner && judgement->outer)
        own_login = judgement->outer->session;
    use_claims_of(judgement, session);
    if (judgement->kind == SESSION_SHELL && !judgement->denial) {
        const struct session *newest = newest_login(IGNORE_ERROR, own_login);

        if (newest)
            use_claims_of(judgement, newest);
    }
    if (judgement->refusal.reason != REASON_OK || judgement->denial || judgement->kind == SESSION_JOB)
        return;

    /* A binding that has expired since the login still shows up, so that its end can be announced. */
    const struct login login = login_of(judgement, &(struct answers){0});
    judgement->roles = roles_collect(judgement->config, &judgement->identity, &login, session->started);
}

const char *rejudge_account_key(const struct judgement *judgement)
{
    const struct identity *identity = &judgement->identity;
    const struct session *session = judgement->session;
    const struct list *grants = &judgement->roles.grants;
    bool depends = false;

    FOR_EACH (const struct role_grant *grant, grants)
        depends |= grant->role->own_account;
    if (!depends || assumed_login(judgement).own_account_error)
        return NULL;

    const char *sub = json_text(identity->claims, "sub");
    return xformat("%s\n%s\n%s\n%s", session->config, identity->source->name, session->account, sub ? sub : "");
}

bool rejudge_account_is_lost(const struct judgement *judgement)
{
    const struct session *session = judgement->session;
    const struct login login =
        own_account_look_up(judgement->config, &judgement->identity, session->account, session->service);

    return login.own_account_error && !login.own_account_is_unknown;
}

/* The verdict */

static int64_t grant_end_ms(const struct role_grant *grant, int64_t wall_at_boot_ms)
{
    if (!grant->binding || !grant->binding->until)
        return NEVER;
    return grant->binding->until_seconds * 1000 - wall_at_boot_ms;
}

static int64_t age_end_ms(const struct session *login, int64_t max_session)
{
    if (max_session == 0)
        return NEVER;
    return login->started_ms + max_session * 1000;
}

/* The roles of all these grants allow the login. */
static struct limits limits_of(const struct judgement *judgement, const struct list *grants)
{
    const struct list *groups = &judgement->session->unix_groups;
    const int64_t wall_at_boot_ms = clock_wall_ms() - clock_boot_ms();
    struct limits limits = {.roles_ms = AT_ONCE, .age_ms = AT_ONCE};

    FOR_EACH (const struct role_grant *grant, grants) {
        int64_t end_ms = grant_end_ms(grant, wall_at_boot_ms);
        int64_t too_old_ms = age_end_ms(judgement->newest, grant->role->max_session);

        limits.roles_ms = MAX(limits.roles_ms, end_ms);
        limits.age_ms = MAX(limits.age_ms, MIN(end_ms, too_old_ms));
    }
    FOR_EACH (const char *group, groups) {
        int64_t end_ms = AT_ONCE;

        FOR_EACH (const struct role_grant *grant, grants)
            if (list_has(&grant->role->unix_groups, group))
                end_ms = MAX(end_ms, grant_end_ms(grant, wall_at_boot_ms));
        if (end_ms < limits.roles_ms) {
            limits.roles_ms = end_ms;
            limits.lost_group = group;
        }
    }
    return limits;
}

/* The grants whose role allows the login, without those that RBAC has refused. */
static struct list find_grants(const struct judgement *judgement, const struct login *login, struct answers *answers)
{
    struct list grants = {0}, by_rbac = {0};

    FOR_EACH (const struct role_grant *grant, &judgement->roles.grants) {
        if (!role_allows(grant->role, login))
            continue;
        if (grant->binding && grant->binding->rbac)
            list_add(&by_rbac, grant);
        else
            list_add(&grants, grant);
    }

    /* A cluster is not asked while the other grants are enough for a while. */
    const struct limits without = limits_of(judgement, &grants);
    bool depends = MIN(without.roles_ms, without.age_ms) <= clock_boot_ms() + WARNING_MS;
    FOR_EACH (const struct role_grant *grant, &by_rbac) {
        const struct pending_review review = {.role = grant->role, .rbac = grant->binding->rbac};
        enum rbac_answer answer = RBAC_UNANSWERED;

        if (answers->asks_rbac && depends)
            answer = rbac_batch_add(&answers->rbac, judgement->config, &judgement->identity, &review)->answer;
        if (answer != RBAC_REFUSED)
            list_add(&grants, grant);
    }
    return grants;
}

static struct verdict stays(const struct judgement *judgement)
{
    return (struct verdict){.at_ms = NEVER, .max_session = judgement->note.max_session};
}

static struct verdict ends(const struct judgement *judgement, int64_t at_ms, const char *reason, const char *detail,
                           const char *message)
{
    const struct session *session = judgement->session;
    const struct judgement *outer = judgement->outer;
    struct verdict verdict = stays(judgement);

    verdict.at_ms = at_ms;
    verdict.needs_notice = at_ms != AT_ONCE;
    verdict.ending = (struct ending){
        .session = session,
        .kind = END_SESSION,
        .reason = reason,
        .detail = detail,
        .message = message,
        .is_in_own_login = outer && session_is_in_own_login(session, outer->session),
    };
    return verdict;
}

static struct verdict judge_age(const struct judgement *judgement, int64_t at_ms)
{
    const char *subject = "it";

    if (judgement->kind == SESSION_SHELL)
        subject = "the newest login";

    const char *detail =
        xformat("%s is %" PRId64 " s old, which is past maxSession", subject, session_age_ms(judgement->newest) / 1000);
    struct verdict verdict =
        ends(judgement, at_ms, MAX_SESSION_REASON, detail, "it is at its time limit; log in again");

    if (judgement->kind == SESSION_SHELL)
        verdict.ending.message = "your newest login is at its time limit; a new login puts that off";
    if (!judgement->session->owns_audit_session)
        return verdict;
    if (judgement->kind == SESSION_SHELL) {
        if (!judgement->has_sudo)
            return stays(judgement);
        verdict.ending.kind = END_SUDO;
        return verdict;
    }
    verdict.ending.kind = END_CONNECTION;
    verdict.ending.message = "it is at its time limit. Jobs under nohup go on. So do tmux and screen, but their "
                             "sudo and su end unless you have logged in again";
    return verdict;
}

static struct verdict judge_roles(const struct judgement *judgement, struct limits limits)
{
    const struct session *session = judgement->session;
    const char *username = judgement->identity.username;
    const char *role = xformat("allows the account %s on %s", session->account, session->service);

    if (limits.lost_group)
        role = xformat("gives the group %s", limits.lost_group);
    if (limits.roles_ms == AT_ONCE) {
        const char *cause = xformat("%s no longer has a role that %s", username, role);

        return ends(judgement, AT_ONCE, reason_name(REASON_NO_ROLE), cause, cause);
    }

    const char *cause = xformat("the binding expires that gives %s a role that %s", username, role);
    return ends(judgement, limits.roles_ms, "until", cause, cause);
}

static struct list without_expired(const struct list *grants)
{
    struct list left = {0};

    FOR_EACH (const struct role_grant *grant, grants)
        if (!grant->binding || !binding_has_expired(grant->binding, clock_wall_ms() / 1000))
            list_add(&left, grant);
    return left;
}

struct verdict rejudge(const struct judgement *judgement, struct answers *answers)
{
    const struct error *refusal = &judgement->refusal;

    if (judgement->denial)
        return ends(judgement, AT_ONCE, reason_name(REASON_DENIED), judgement->denial,
                    "this host's administrator has denied your access");
    if (judgement->kind == SESSION_JOB)
        return stays(judgement);
    if (refusal->reason == REASON_UNAVAILABLE && judgement->kind == SESSION_OPEN && !judgement->outer)
        return judge_age(judgement, age_end_ms(judgement->session, judgement->note.max_session));
    if (refusal->reason == REASON_UNAVAILABLE)
        return stays(judgement);
    if (refusal->reason != REASON_OK)
        return ends(judgement, AT_ONCE, reason_name(refusal->reason), refusal->detail,
                    "this host no longer accepts the token that you signed in with");

    const struct login login = login_of(judgement, answers);
    const struct list grants = find_grants(judgement, &login, answers);
    const struct limits limits = limits_of(judgement, &grants);
    struct verdict verdict = judge_age(judgement, limits.age_ms);

    /* The end of the whole session also wins if it is near, since a session has only one warning at a time. */
    if (limits.roles_ms != NEVER &&
        (limits.roles_ms <= verdict.at_ms || limits.roles_ms <= clock_boot_ms() + WARNING_MS))
        verdict = judge_roles(judgement, limits);

    const struct list unexpired = without_expired(&grants);
    if (unexpired.count)
        verdict.max_session = roles_max_session(&unexpired, &login);
    return verdict;
}

bool verdict_was_announced(const struct verdict *verdict, struct note note)
{
    enum ending_kind kind = verdict->ending.kind;

    /* The warning of a hang-up speaks of sudo too. */
    return note.warned_ms && (note.warned_of == kind || (note.warned_of == END_CONNECTION && kind == END_SUDO));
}

int64_t verdict_end_ms(const struct verdict *verdict, struct note note)
{
    if (!verdict->needs_notice)
        return verdict->at_ms;

    int64_t warned_ms = clock_boot_ms();
    if (verdict_was_announced(verdict, note))
        warned_ms = note.warned_ms;
    return MAX(verdict->at_ms, warned_ms + NOTICE_MS);
}
