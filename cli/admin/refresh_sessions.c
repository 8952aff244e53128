/*
 * The part of `refresh` that judges sessions again. It acts three times: on the config alone, after passwd has
 * answered, and after RBAC has. So a step that hangs does not delay an earlier step.
 */
#include "cli/admin/admin.h"
#include "common/nolibs/clock.h"
#include "host/sessions/store.h"

enum {
    RBAC_MS = 20 * 1000, /* whatever `timeout` is, so that the timer's next run is never very late */
};

struct run {
    bool skips_notice;
    struct survey survey; /* the latest */
    struct answers answers;
    struct map *tried; /* the endings of this run, by key_of() */
    int status;
};

/* A verdict that asks for something now: its ending, or a warning of it. */
struct action {
    struct verdict verdict;
    struct note note;
    bool is_warning;
};

static void fail(struct run *run, const struct error *error, int status)
{
    if (error)
        cli_fail(error, status);
    run->status = cli_worse(run->status, status);
}

static const char *key_of(const struct ending *ending)
{
    return xformat("%s %s %s", ending->session->id, ending_event(ending->kind), ending->reason);
}

static const struct action *find_action(struct run *run, const struct judgement *judgement)
{
    struct action action = {.verdict = rejudge(judgement, &run->answers), .note = judgement->note};
    const int64_t now_ms = clock_boot_ms();

    if (action.verdict.at_ms > now_ms + WARNING_MS || map_get(run->tried, key_of(&action.verdict.ending)))
        return NULL;

    int64_t end_ms = action.verdict.at_ms;
    if (!run->skips_notice)
        end_ms = verdict_end_ms(&action.verdict, action.note);
    action.is_warning = end_ms > now_ms;
    if (action.is_warning && verdict_was_announced(&action.verdict, action.note))
        return NULL;
    return XCOPY(action);
}

/* The caller holds the notes' lock. */
static void end_all(struct run *run, const struct list *endings)
{
    FOR_EACH (const struct ending *ending, endings)
        map_put(run->tried, key_of(ending), run);
    if (!survey_end(endings))
        fail(run, NULL, EXIT_NO);
}

static void end_banned(struct run *run)
{
    struct list endings = {0};

    FOR_EACH (const struct judgement *judgement, &run->survey.judgements) {
        if (!judgement->denial)
            continue;

        const struct action *action = find_action(run, judgement);
        if (action)
            list_add(&endings, &action->verdict.ending);
    }
    if (endings.count == 0)
        return;

    int lock = notes_lock();
    end_all(run, &endings);
    notes_unlock(lock);
}

/* The hang-up of a login comes first, since it may turn its sudo into a job, which stays. */
static bool waits_for_hang_up(struct run *run, const struct judgement *judgement, const struct action *action)
{
    if (action->is_warning || !text_is(action->verdict.ending.reason, MAX_SESSION_REASON))
        return false;

    const struct judgement *outer = judgement->outer;
    if (!outer || !outer->bans)
        return false;

    const struct action *for_login = find_action(run, outer);
    return for_login && !for_login->is_warning && for_login->verdict.ending.kind == END_CONNECTION;
}

static struct list find_actions(struct run *run)
{
    struct list actions = {0};

    FOR_EACH (const struct judgement *judgement, &run->survey.judgements) {
        const struct action *action = find_action(run, judgement);

        if (action && !waits_for_hang_up(run, judgement, action))
            list_add(&actions, action);
    }
    return actions;
}

static bool note_actions(struct run *run, const struct list *actions)
{
    json_t *notes = notes_read();
    struct error error;

    FOR_EACH (const struct action *action, actions) {
        struct note note = action->note;

        if (action->is_warning) {
            note.warned_ms = clock_boot_ms();
            note.warned_of = action->verdict.ending.kind;
        } else {
            note.was_hung_up |= action->verdict.ending.kind == END_CONNECTION;
        }
        notes_set(notes, action->verdict.ending.session, note);
    }
    if (actions->count == 0 || notes_write(&error, notes))
        return true;
    fail(run, &error, EXIT_NO);
    return false;
}

/* The caller holds the notes' lock. Returns whether it has hung up a session. */
static bool take_actions(struct run *run, const struct list *actions)
{
    struct list warnings = {0}, endings = {0};
    bool is_noted = note_actions(run, actions), hangs_up = false;

    for (size_t i = 0; i < actions->count; i++) {
        struct action *action = (struct action *)actions->at[i];
        struct ending *ending = &action->verdict.ending;

        /* On a full /run no warning is remembered. Each run then warns again, until five minutes after the limit. */
        if (action->is_warning && (is_noted || clock_boot_ms() < action->verdict.at_ms + NOTICE_MS)) {
            ending->in_seconds = (verdict_end_ms(&action->verdict, action->note) - clock_boot_ms() + 999) / 1000;
            list_add(&warnings, ending);
        } else {
            hangs_up |= ending->kind == END_CONNECTION;
            list_add(&endings, ending);
        }
    }
    end_all(run, &endings);
    session_warn_all(&warnings);
    FOR_EACH (const struct ending *warning, &warnings)
        map_put(run->tried, key_of(warning), run);
    return hangs_up;
}

/* Only a ban acts on one reading. Anything else must hold for two readings, some seconds apart. */
static bool act_once(struct run *run)
{
    struct map *expected = map_new();
    const struct list first = find_actions(run);
    struct list confirmed = {0};

    if (first.count == 0)
        return false;
    FOR_EACH (const struct action *action, &first)
        map_put(expected, key_of(&action->verdict.ending), run);

    int64_t wait_ms = run->survey.taken_ms + SECOND_LOOK_MS - clock_steady_ms();
    if (wait_ms > 0)
        clock_sleep_ms(wait_ms);

    int lock = notes_lock();
    survey_take(IGNORE_ERROR, &run->survey);

    const struct list second = find_actions(run);
    FOR_EACH (const struct action *action, &second)
        if (map_get(expected, key_of(&action->verdict.ending)))
            list_add(&confirmed, action);

    bool has_hung_up = take_actions(run, &confirmed);
    notes_unlock(lock);
    end_banned(run);
    return has_hung_up;
}

/* What a hang-up leaves is a shell or a job, and is judged as that at once. */
static void act(struct run *run)
{
    if (!act_once(run))
        return;
    survey_take(IGNORE_ERROR, &run->survey);
    end_banned(run);
    act_once(run);
}

static bool account_is_lost(const void *judgement)
{
    return rejudge_account_is_lost(judgement);
}

/* Returns whether an answer may change a verdict. */
static bool ask_passwd(struct run *run)
{
    struct map *asked = map_new();
    struct list judgements = {0}, keys = {0};
    size_t unanswered = 0;

    FOR_EACH (const struct judgement *judgement, &run->survey.judgements) {
        const char *key = rejudge_account_key(judgement);

        if (key && map_put(asked, key, key)) {
            list_add(&judgements, judgement);
            list_add(&keys, key);
        }
    }

    const enum bounded_result *results = cli_run_bounded(&judgements, account_is_lost);
    for (size_t i = 0; i < keys.count; i++) {
        unanswered += results[i] == BOUNDED_NO_ANSWER;
        if (results[i] != BOUNDED_TRUE)
            continue;
        if (!run->answers.not_own)
            run->answers.not_own = map_new();
        map_put(run->answers.not_own, keys.at[i], run);
    }
    if (unanswered) {
        struct error error;

        error_set(&error, REASON_UNAVAILABLE,
                  "%zu of %zu accounts were not looked up in time, so their sessions stay open", unanswered,
                  keys.count);
        error_advise(&error, "check the sources of passwd and group in /etc/nsswitch.conf");
        fail(run, &error, EXIT_NO);
    }
    return run->answers.not_own != NULL;
}

/* Returns whether an answer may change a verdict. */
static bool ask_rbac(struct run *run)
{
    struct error error;

    run->answers.asks_rbac = true;
    FOR_EACH (const struct judgement *judgement, &run->survey.judgements) {
        if (judgement->roles.pending.count)
            rejudge(judgement, &run->answers); /* only to add its reviews to the batch */
    }
    if (!rbac_batch_run(&error, &run->answers.rbac, RBAC_MS)) {
        error_prefix(&error, "sessions that depend on RBAC stay open");
        fail(run, &error, EXIT_NO);
    }
    return run->answers.rbac.clusters.count > 0;
}

/* A warning is forgotten when its limit is no longer near, so that a later limit is announced again. */
static struct note note_after(struct note note, const struct verdict *verdict)
{
    note.max_session = verdict->max_session;
    if (verdict->at_ms > clock_boot_ms() + WARNING_MS)
        note.warned_ms = 0;
    return note;
}

static void update_notes(struct run *run)
{
    json_t *notes = NULL;
    struct error error;
    int lock = -1;

    FOR_EACH (const struct judgement *judgement, &run->survey.judgements) {
        const struct verdict verdict = rejudge(judgement, &run->answers);
        const struct note after = note_after(judgement->note, &verdict);

        if (after.max_session == judgement->note.max_session && after.warned_ms == judgement->note.warned_ms)
            continue;
        if (!notes) {
            lock = notes_lock();
            notes = notes_read();
        }
        notes_set(notes, judgement->session, note_after(notes_get(notes, judgement->session), &verdict));
    }
    if (notes && !notes_write(&error, notes))
        fail(run, &error, EXIT_NO);
    notes_unlock(lock);
}

int cli_refresh_sessions(bool skips_notice)
{
    struct run run = {.skips_notice = skips_notice, .tried = map_new()};
    struct error error;
    bool read_all = survey_take(&error, &run.survey);

    if (!read_all)
        fail(&run, &error, EXIT_CANNOT_TELL);
    for (size_t i = 0; i < run.survey.config_errors.count; i++) {
        error = *(const struct error *)run.survey.config_errors.at[i];
        error_prefix(&error, "sessions end only for a deny rule or maxSession, because their config cannot be read");
        fail(&run, &error, EXIT_CANNOT_TELL);
    }
    end_banned(&run);
    if (read_all)
        session_tidy(&run.survey.all_sessions);
    act(&run);
    if (ask_passwd(&run))
        act(&run);
    if (ask_rbac(&run))
        act(&run);
    update_notes(&run);
    return run.status;
}

int cli_end_denied_sessions(void)
{
    struct run run = {.tried = map_new()};
    struct error error;

    if (!survey_take(&error, &run.survey))
        fail(&run, &error, EXIT_CANNOT_TELL);
    end_banned(&run);
    return run.status;
}
