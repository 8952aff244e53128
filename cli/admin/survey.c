#include "cli/admin/survey.h"

#include <inttypes.h>
#include <unistd.h>

#include "cli/cli.h"
#include "common/nolibs/clock.h"
#include "common/util/file.h"
#include "host/sessions/store.h"

static bool read_live(struct error *error, struct census *census, struct list *out)
{
    if (geteuid() != 0)
        return FAIL(error, REASON_UNAVAILABLE, "only root can read the records of sessions; use sudo");
    return session_read_live(error, census, out);
}

static bool is_chosen(const struct session *session)
{
    return !cli_config_is_given() || file_is_same(session->config, cli_config_path());
}

bool survey_sessions(struct error *error, struct list *out)
{
    struct list all = {0};
    bool read_all = read_live(error, &(struct census){0}, &all);

    for (size_t i = 0; i < all.count; i++)
        if (is_chosen(all.at[i]))
            list_add(out, all.at[i]);
    return read_all;
}

struct policy {
    const struct config *config; /* NULL if it cannot be read */
    struct deny_index bans;
};

/* Each session is judged by the config that admitted it. `policies` has those that were read so far, by their paths. */
static const struct policy *find_policy(struct map *policies, const char *path, struct list *errors)
{
    struct policy *policy = (struct policy *)map_get(policies, path);

    if (policy)
        return policy;

    struct error *error = xalloc(sizeof(*error));
    policy = xalloc(sizeof(*policy));
    map_put(policies, path, policy);
    policy->config = config_load(error, path, NULL);
    if (!policy->config)
        list_add(errors, error);

    const struct list rules = policy->config ? policy->config->deny : config_salvage_deny_rules(path);
    policy->bans = deny_index_make(&rules);
    return policy;
}

static const char *audit_key(const struct session *session)
{
    return xformat("%" PRId64, session->audit_session);
}

/* `logins` has the judgements of the earlier sessions that own an audit session, by that. */
static void find_kind(struct judgement *judgement, struct census *census, const struct map *logins)
{
    const struct session *session = judgement->session;

    if (!session_is_sudo_or_su(session)) {
        judgement->kind = census_kind(census, session, judgement->note.was_hung_up);
        judgement->has_sudo = judgement->kind == SESSION_SHELL && census_find(census, session)->has_sudo;
        return;
    }
    judgement->outer = map_get(logins, audit_key(session));
    if (judgement->outer)
        judgement->kind = judgement->outer->kind;
    else if (session->inside && !session_is_recorded(session->inside)) /* It has logged out with that session. */
        judgement->kind = process_has_terminal(session->application) ? SESSION_SHELL : SESSION_JOB;
    else
        judgement->kind = SESSION_OPEN;
}

bool survey_take(struct error *error, struct survey *out)
{
    struct map *policies = map_new(), *logins = map_new();
    struct census census = {0};

    *out = (struct survey){0};

    bool read_all = read_live(error, &census, &out->all_sessions);
    const json_t *notes = notes_read();
    const struct map *owners = out->all_sessions.count ? owner_index_make() : NULL;
    for (size_t i = 0; i < out->all_sessions.count; i++) {
        const struct session *session = out->all_sessions.at[i];
        struct judgement *judgement = XCOPY((struct judgement){.session = session, .note = notes_get(notes, session)});

        find_kind(judgement, &census, logins);
        if (session->owns_audit_session)
            map_put(logins, audit_key(session), judgement);
        if (!is_chosen(session))
            continue;

        const struct policy *policy = find_policy(policies, session->config, &out->config_errors);
        judgement->config = policy->config;
        judgement->bans = &policy->bans;
        judgement->owners = owners;
        rejudge_prepare(judgement);
        list_add(&out->judgements, judgement);
    }
    out->taken_ms = clock_steady_ms();
    return read_all;
}

bool survey_end(const struct list *endings)
{
    struct list left = {0};
    struct error error;

    for (size_t i = 0; i < endings->count; i++)
        if (session_is_recorded(((const struct ending *)endings->at[i])->session->id))
            list_add(&left, endings->at[i]);

    bool ended = session_end_all(&error, &left);
    for (size_t i = 0; i < left.count; i++) {
        const struct ending *ending = left.at[i];

        cli_print(stdout, "session %s of %s as %s: %s (%s): %s", ending->session->id, ending->session->username,
                  ending->session->account, ended ? ending_event(ending->kind) : "told to end", ending->reason,
                  ending->detail);
    }
    if (!ended)
        cli_fail(&error, EXIT_NO);
    return ended;
}
