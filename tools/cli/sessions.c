/* `sessions` and `sessions end`. */
#include <unistd.h>

#include "common/base/date.h"
#include "common/base/near_miss.h"
#include "common/base/text.h"
#include "common/session/end.h"
#include "common/session/store.h"
#include "tools/cli/host.h"

enum {
    COLUMNS = 7
};

static bool as_json;
static const char *chosen_id, *chosen_user;

bool cli_sessions(struct error *error, struct list *out)
{
    struct list all = {0};

    if (geteuid() != 0)
        return FAIL(error, REASON_UNAVAILABLE, "only root can read the records of sessions; use sudo");

    bool read_all = session_read_live(error, &all);
    for (size_t i = 0; i < all.count; i++) {
        const struct session *session = all.at[i];

        if (!cli_config_is_given() || file_is_same(session->config, cli_config_path()))
            list_add(out, session);
    }
    return read_all;
}

bool cli_end_sessions(const struct list *endings)
{
    struct error error;
    bool ended = session_end_all(&error, endings);

    for (size_t i = 0; i < endings->count; i++) {
        const struct ending *ending = endings->at[i];

        cli_print(stdout, "session %s of %s as %s: %s (%s): %s", ending->session->id, ending->session->username,
                  ending->session->account, ended ? "ended" : "told to end", ending->reason, ending->detail);
    }
    if (!ended)
        cli_fail(&error, EXIT_NO);
    return ended;
}

static json_t *session_as_json(const struct session *session)
{
    bool has_audit_session = session->owns_audit_session;

    return json_pack("{ss ss ss ss ss ss? ss? ss ss sb sI so so ss? ss}", "id", session->id, "username",
                     session->username, "source", session->source, "account", session->account, "service",
                     session->service, "rhost", session->rhost, "rport", session->rport, "started",
                     date_format(session->started), "token", session->token_id, "open", !session->closed, "pid",
                     (json_int_t)session->application.pid, "auditSession",
                     has_audit_session ? json_integer(session->audit_session) : json_null(), "unixGroups",
                     json_from_list(&session->unix_groups), "inside", session->inside, "config", session->config);
}

static void print_json(const struct list *sessions)
{
    json_t *array = json_array();

    for (size_t i = 0; i < sessions->count; i++)
        json_array_append_new(array, session_as_json(sessions->at[i]));
    puts(json_dumps(array, JSON_INDENT(2) | JSON_ENSURE_ASCII));
}

static void print_table(const struct list *sessions)
{
    static const char *const head[COLUMNS] = {"ID", "STATE", "STARTED", "SERVICE", "ACCOUNT", "FROM", "USERNAME"};
    struct list cells = {0};
    size_t widths[COLUMNS] = {0};

    for (size_t column = 0; column < COLUMNS; column++)
        list_add(&cells, head[column]);
    for (size_t i = 0; i < sessions->count; i++) {
        const struct session *session = sessions->at[i];
        const char *const row[COLUMNS] = {session->id,
                                          session->closed ? "closed" : "open",
                                          date_format(session->started),
                                          session->service,
                                          session->account,
                                          session->rhost ? session->rhost : "-",
                                          session->username};

        for (size_t column = 0; column < COLUMNS; column++)
            list_add(&cells, text_escape(row[column], "", LOG_LONG));
    }
    for (size_t i = 0; i < cells.count; i++)
        if (i % COLUMNS < COLUMNS - 1 && strlen(cells.at[i]) > widths[i % COLUMNS])
            widths[i % COLUMNS] = strlen(cells.at[i]);
    for (size_t i = 0; i < cells.count; i++)
        printf("%-*s%s", (int)widths[i % COLUMNS], (const char *)cells.at[i], i % COLUMNS < COLUMNS - 1 ? "  " : "\n");
}

static int list_sessions(char **arguments)
{
    struct list sessions = {0};
    struct error error;
    bool read_all = cli_sessions(&error, &sessions);

    (void)arguments;
    if (!read_all && sessions.count == 0)
        return cli_fail(&error, EXIT_CANNOT_TELL);
    if (as_json)
        print_json(&sessions);
    else
        print_table(&sessions);
    return read_all ? EXIT_YES : cli_fail(&error, EXIT_CANNOT_TELL);
}

static int fail_for_no_match(const struct list *sessions)
{
    struct list usernames = {0};
    struct error error;

    for (size_t i = 0; i < sessions->count; i++)
        list_add(&usernames, ((const struct session *)sessions->at[i])->username);
    error_set(&error, REASON_UNAVAILABLE, "no session has that %s", chosen_id ? "id" : "username");
    error.fix = chosen_user ? near_miss(&usernames, chosen_user) : NULL;
    if (!error.fix)
        error.fix = "pam-k8s-oidc sessions lists them";
    return cli_fail(&error, EXIT_NO);
}

static int end_sessions(char **arguments)
{
    struct list sessions = {0}, endings = {0};
    struct error error;

    (void)arguments;
    if (!chosen_id == !chosen_user)
        return cli_bad_usage(&sessions_end_command, "it needs either --id or --user");

    bool read_all = cli_sessions(&error, &sessions);
    for (size_t i = 0; i < sessions.count; i++) {
        const struct session *session = sessions.at[i];

        if (text_is(session->id, chosen_id) || text_is(session->username, chosen_user) ||
            text_is(text_escape(session->username, "", LOG_LONG), chosen_user))
            list_add(&endings, XCOPY((struct ending){session, "by-command", "an administrator ran sessions end",
                                                     "this host's administrator has ended it"}));
    }

    bool ended = cli_end_sessions(&endings);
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
