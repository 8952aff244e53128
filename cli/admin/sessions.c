/* The recorded sessions at one moment, and the subcommands `sessions` and `sessions end`. */
#include <inttypes.h>
#include <unistd.h>

#include "cli/admin/admin.h"
#include "cli/cli.h"
#include "common/nolibs/clock.h"
#include "common/util/file.h"
#include "common/util/near_miss.h"
#include "common/util/text.h"
#include "host/sessions/store.h"

enum {
    COLUMNS = 8
};

struct policy {
    const struct config *config; /* NULL if it cannot be read */
    struct deny_index bans;
};

/* What will end next, unless the config or a new login changes that. Both are NULL if nothing will. */
struct forecast {
    const char *time;
    const char *what;
};

/* The survey, which `refresh` uses too */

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

    FOR_EACH (const struct session *session, &all)
        if (is_chosen(session))
            list_add(out, session);
    return read_all;
}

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

    struct list rules;
    if (policy->config) {
        rules = policy->config->deny;
    } else {
        list_add(errors, error);
        rules = config_salvage_deny_rules(path);
    }
    policy->bans = deny_index_make(&rules);
    return policy;
}

static const char *audit_key(const struct session *session)
{
    return xformat("%" PRId64, session->audit_session);
}

/* `logins` maps audit_key() to the judgement of the earlier session that owns that audit session. */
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
    else if (!session->inside || session_is_recorded(session->inside))
        judgement->kind = SESSION_OPEN;
    else if (process_has_terminal(session->application)) /* The session around it has logged out. */
        judgement->kind = SESSION_SHELL;
    else
        judgement->kind = SESSION_JOB;
}

bool survey_take(struct error *error, struct survey *out)
{
    struct map *policies = map_new(), *logins = map_new();
    struct census census = {0};

    *out = (struct survey){0};

    bool read_all = read_live(error, &census, &out->all_sessions);
    const json_t *notes = notes_read();
    const struct map *owners = out->all_sessions.count ? owner_index_make() : NULL;
    FOR_EACH (const struct session *session, &out->all_sessions) {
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

    FOR_EACH (const struct ending *ending, endings)
        if (session_is_recorded(ending->session->id))
            list_add(&left, ending);

    bool ended = session_end_all(&error, &left);
    FOR_EACH (const struct ending *ending, &left) {
        const char *event = ended ? ending_event(ending->kind) : "told to end";

        cli_print(stdout, "session %s of %s as %s: %s (%s): %s", ending->session->id, ending->session->username,
                  ending->session->account, event, ending->reason, ending->detail);
    }
    if (!ended)
        cli_fail(&error, EXIT_NO);
    return ended;
}

/* `sessions` and `sessions end`. */

static bool as_json;
static const char *chosen_id, *chosen_user;

static struct forecast forecast_of(const struct judgement *judgement)
{
    static const char *const parts[] = {
        [END_SESSION] = "session", [END_CONNECTION] = "connection", [END_SUDO] = "sudo"};
    const struct verdict verdict = rejudge(judgement, &(struct answers){0});
    int64_t end_ms = verdict_end_ms(&verdict, judgement->note), now_ms = clock_boot_ms();
    enum ending_kind kind = verdict.ending.kind;

    /* A sudo also goes with the limit of the login that it is in. */
    if (judgement->outer && judgement->outer->bans) {
        const struct verdict outer = rejudge(judgement->outer, &(struct answers){0});
        int64_t outer_end_ms = verdict_end_ms(&outer, judgement->outer->note);

        if (outer_end_ms < end_ms)
            end_ms = outer_end_ms;
    }
    if (end_ms == NEVER)
        return (struct forecast){0};
    if (end_ms < now_ms)
        end_ms = now_ms;
    return (struct forecast){.time = date_format((clock_wall_ms() + (end_ms - now_ms)) / 1000), .what = parts[kind]};
}

static json_t *session_as_json(const struct judgement *judgement)
{
    const struct session *session = judgement->session;
    const struct forecast forecast = forecast_of(judgement);
    json_t *audit_session = json_null();

    if (session->owns_audit_session)
        audit_session = json_integer(session->audit_session);
    return json_pack("{ss ss ss ss ss ss? ss? ss ss sb ss ss? ss? sI so so ss? ss}", "id", session->id, "username",
                     session->username, "source", session->source, "account", session->account, "service",
                     session->service, "rhost", session->rhost, "rport", session->rport, "started",
                     date_format(session->started), "token", session->token_id, "open", !session->closed, "kind",
                     session_kind_name(judgement->kind), "ends", forecast.time, "ending", forecast.what, "pid",
                     (json_int_t)session->application.pid, "auditSession", audit_session, "unixGroups",
                     json_from_list(&session->unix_groups), "inside", session->inside, "config", session->config);
}

static void print_json(const struct list *judgements)
{
    json_t *array = json_array();

    FOR_EACH (const struct judgement *judgement, judgements)
        json_array_append_new(array, session_as_json(judgement));
    puts(json_dumps(array, JSON_INDENT(2) | JSON_ENSURE_ASCII));
}

static void print_table(const struct list *judgements)
{
    static const char *const head[COLUMNS] = {"ID",      "KIND",    "STARTED", "ENDS",
                                              "SERVICE", "ACCOUNT", "FROM",    "USERNAME"};
    struct list cells = {0};

    for (size_t column = 0; column < COLUMNS; column++)
        list_add(&cells, head[column]);
    FOR_EACH (const struct judgement *judgement, judgements) {
        const struct session *session = judgement->session;
        const struct forecast forecast = forecast_of(judgement);
        const char *ends = "-";

        if (forecast.time)
            ends = xformat("%s(%s)", forecast.time, forecast.what);

        const char *const row[COLUMNS] = {session->id,
                                          session_kind_name(judgement->kind),
                                          date_format(session->started),
                                          ends,
                                          session->service,
                                          session->account,
                                          cli_cell(session->rhost),
                                          session->username};
        for (size_t column = 0; column < COLUMNS; column++)
            list_add(&cells, row[column]);
    }
    cli_print_table(&cells, COLUMNS);
}

static int list_sessions(char **arguments)
{
    struct survey survey;
    struct error error;
    bool read_all = survey_take(&error, &survey);

    (void)arguments;
    if (!read_all && survey.judgements.count == 0)
        return cli_fail(&error, EXIT_CANNOT_TELL);
    if (as_json)
        print_json(&survey.judgements);
    else
        print_table(&survey.judgements);
    if (!read_all)
        return cli_fail(&error, EXIT_CANNOT_TELL);
    return EXIT_YES;
}

static int fail_for_no_match(const struct list *sessions)
{
    struct list usernames = {0};
    struct error error;

    FOR_EACH (const struct session *session, sessions)
        list_add(&usernames, session->username);
    error_set(&error, REASON_UNAVAILABLE, "no session has that %s", chosen_id ? "id" : "username");
    if (chosen_user)
        error.fix = near_miss(&usernames, chosen_user);
    if (!error.fix)
        error.fix = "pam-k8s-oidc sessions lists them";
    return cli_fail(&error, EXIT_NO);
}

static bool is_in_own_login(const struct session *session, const struct list *sessions)
{
    FOR_EACH (const struct session *other, sessions)
        if (session_is_in_own_login(session, other))
            return true;
    return false;
}

static int end_sessions(char **arguments)
{
    struct list sessions = {0}, endings = {0};
    struct error error;

    (void)arguments;
    if (!chosen_id == !chosen_user)
        return cli_bad_usage(&sessions_end_command, "it needs either --id or --user");

    bool read_all = survey_sessions(&error, &sessions);
    FOR_EACH (const struct session *session, &sessions)
        if (text_is(session->id, chosen_id) || text_is(session->username, chosen_user) ||
            text_is(text_escape(session->username, "", LOG_LONG), chosen_user))
            list_add(&endings, XCOPY((struct ending){.session = session,
                                                     .kind = END_SESSION,
                                                     .reason = "by-command",
                                                     .detail = "an administrator ran sessions end",
                                                     .message = "this host's administrator has ended it",
                                                     .is_in_own_login = is_in_own_login(session, &sessions)}));

    int lock = notes_lock();
    bool ended = survey_end(&endings);
    notes_unlock(lock);
    if (!read_all)
        return cli_fail(&error, EXIT_CANNOT_TELL);
    if (endings.count == 0)
        return fail_for_no_match(&sessions);
    return ended ? EXIT_YES : EXIT_CANNOT_TELL;
}

const struct command sessions_command = {
    .name = "sessions",
    .usage = "[--json] [--config FILE]",
    .summary = "List the recorded sessions.",
    .options = (const struct cli_option[]){{"json", NULL, "print a JSON array", .flag = &as_json}, {0}},
    .reads_config = true,
    .run = list_sessions,
};

static const struct cli_option end_options[] = {
    {"id", "ID", "the session with this id", .value = &chosen_id},
    {"user", "USERNAME", "every session of this username, with its prefix", .value = &chosen_user},
    {0},
};

const struct command sessions_end_command = {
    .name = "sessions end",
    .usage = "(--id ID | --user USERNAME) [--config FILE]",
    .summary = "End sessions, with all their processes.",
    .options = end_options,
    .reads_config = true,
    .run = end_sessions,
};
