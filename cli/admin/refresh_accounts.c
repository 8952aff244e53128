/* The part of `refresh` that locks the accounts of banned owners, and unlocks them when the ban is lifted. */
#include <unistd.h>

#include "cli/admin/admin.h"
#include "common/nolibs/clock.h"
#include "common/util/text.h"
#include "host/config/drop_ins.h"
#include "host/sessions/account_lock.h"
#include "host/sessions/store.h"

#define GAPS_NAME "not-locked"

enum {
    LOCK_WAIT_MS = 10 * 1000
};

/* What one reading of the config and the records asks for. */
struct reading {
    enum accounts_caller caller;
    const struct config *config;
    int lock;                   /* -1 if it could not be had, which must not hold up a ban */
    struct list banned, lifted; /* of struct roster_entry */
    struct list gaps;           /* see lock_describe_gaps() */
};

/* Only the config that has locked an account unlocks it. `unban` may stand in for one that is gone, drop-ins and all.
 */
static bool is_lifted(const struct reading *reading, const struct roster_entry *entry)
{
    const char *locked_by = entry->record->lock.config;

    if (!locked_by || entry->denial || entry->conflict)
        return false;
    if (file_is_same(locked_by, reading->config->node->file))
        return true;
    return reading->caller == FOR_UNBAN && file_is_absent(locked_by) && file_is_absent(drop_ins_directory(locked_by));
}

/* The caller closes the lock, also after a failure. */
static bool take_reading(struct error *error, enum accounts_caller caller, struct reading *out)
{
    struct roster roster;

    *out = (struct reading){.caller = caller, .config = cli_config(error), .lock = -1};
    if (!out->config)
        return false;
    out->lock = owner_records_lock(IGNORE_ERROR, LOCK_WAIT_MS);
    if (!roster_read(error, out->config, &roster))
        return false;
    lock_find_bans(out->config, &roster);
    out->gaps = lock_describe_gaps(&roster);
    for (size_t i = 0; i < roster.entries.count; i++) {
        const struct roster_entry *entry = roster.entries.at[i];

        if (entry->denial && !entry->obstacle)
            list_add(&out->banned, entry);
        if (is_lifted(out, entry))
            list_add(&out->lifted, entry);
    }
    return true;
}

/* The timer runs twice a minute, so a file remembers what it has said since the boot. */
static void report_new_gaps(const struct list *gaps)
{
    const struct list said = file_read_lines(RUN_DIRECTORY "/" GAPS_NAME);
    struct map *was_said = map_new();
    struct list lines = {0};
    bool has_changed = said.count != gaps->count;

    for (size_t i = 0; i < said.count; i++)
        map_put(was_said, said.at[i], gaps);
    for (size_t i = 0; i < gaps->count; i++) {
        struct log_line line = {0};

        list_add(&lines, text_escape(gaps->at[i], "", LOG_LONG));
        if (map_get(was_said, lines.at[i]))
            continue;
        has_changed = true;
        log_line_add(&line, "owner", "not-locked", LOG_SHORT);
        log_line_add_detail(&line, gaps->at[i]);
        session_log(line);
        cli_print(stdout, "warning: %s", (const char *)gaps->at[i]);
    }

    int directory = has_changed ? run_directory_open(IGNORE_ERROR, RUN_DIRECTORY) : -1;
    if (directory >= 0) {
        file_replace(directory, GAPS_NAME, 0600, bytes_of(list_join(&lines, "\n")), false);
        close(directory);
    }
}

static void report(const struct roster_entry *entry, const char *event, const char *detail)
{
    const char *username = roster_identity(entry).username;
    struct log_line line = {0};

    log_line_add(&line, "owner", event, LOG_SHORT);
    log_line_add(&line, "account", entry->account, LOG_SHORT);
    log_line_add(&line, "uid", xformat("%u", entry->record->uid), LOG_SHORT);
    log_line_add(&line, "username", username, LOG_LONG);
    log_line_add_detail(&line, detail);
    session_log(line);
    cli_print(stdout, "account %s of %s: %s: %s", entry->account, username, event, detail);
}

static bool fail(struct error *error, const struct roster_entry *entry, const char *event)
{
    error_prefix(error, xformat("the account %s is not %s", entry->account, event));
    cli_fail(error, EXIT_NO);
    return false;
}

static bool lock_banned(const struct reading *reading)
{
    struct error error;
    bool is_done = true;

    for (size_t i = 0; i < reading->banned.count; i++) {
        const struct roster_entry *entry = reading->banned.at[i];

        if (lock_is_complete(entry))
            continue;
        if (lock_account(&error, reading->config, entry))
            report(entry, "locked", entry->denial);
        else
            is_done = fail(&error, entry, "locked");
    }
    return is_done;
}

static bool end_processes(const struct reading *reading)
{
    struct list found = {0};
    struct error error;

    if (!lock_end_processes(&error, &reading->banned, &found))
        return cli_fail(&error, false);
    for (size_t i = 0; i < found.count; i++)
        report(found.at[i], "stopped", "every process of its uid has ended");
    return true;
}

/* A ban must be gone in two readings, some seconds apart. */
static bool unlock_lifted(const struct reading *first)
{
    struct map *expected = map_new();
    struct reading second;
    struct error error;
    bool is_done = true;

    for (size_t i = 0; i < first->lifted.count; i++)
        map_put(expected, ((const struct roster_entry *)first->lifted.at[i])->account, first);
    clock_sleep_ms(SECOND_LOOK_MS);
    if (!take_reading(&error, first->caller, &second))
        is_done = cli_fail(&error, false);
    for (size_t i = 0; i < second.lifted.count; i++) {
        const struct roster_entry *entry = second.lifted.at[i];

        if (!map_get(expected, entry->account))
            continue;
        if (unlock_account(&error, entry))
            report(entry, "unlocked", "no ban locks it any more");
        else
            is_done = fail(&error, entry, "unlocked");
    }
    close(second.lock);
    return is_done;
}

int cli_refresh_accounts(enum accounts_caller caller)
{
    struct reading reading;
    struct error error;

    if (geteuid() != 0 || file_is_absent(OWNERS_DIRECTORY) || file_is_absent(cli_config_path()))
        return EXIT_YES;
    if (!take_reading(&error, caller, &reading)) {
        close(reading.lock);
        error_prefix(&error, "no account is locked or unlocked");
        return cli_fail(&error, EXIT_CANNOT_TELL);
    }

    bool is_done = lock_banned(&reading);
    close(reading.lock);
    is_done &= end_processes(&reading);
    if (caller == FOR_REFRESH)
        report_new_gaps(&reading.gaps);
    if (reading.lifted.count)
        is_done &= unlock_lifted(&reading);
    return is_done ? EXIT_YES : EXIT_NO;
}
