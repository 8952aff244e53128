/* What a ban does to its owner's account. */
#include "host/sessions/account_lock.h"

#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "common/nolibs/clock.h"
#include "host/accounts/tool.h"
#include "host/policy/policy.h"
#include "host/sessions/process.h"

enum {
    /* 1970-02-12. An administrator expires an account with 0, 1 or a recent date, so this one is known to be a ban's.
     */
    BAN_EXPIRY = 42,
    DAY_MS = 24 * 60 * 60 * 1000,
    GRACE_MS = 1500, /* after each signal, as for an editor to save */
    POLL_MS = 50,
};

static const char *why_not_lock(const struct config *config, const struct roster *roster,
                                const struct roster_entry *entry)
{
    const struct list *names = map_get(roster->names_by_uid, xformat("%u", entry->record->uid));

    if (entry->conflict)
        return entry->conflict;
    if (!entry->exists)
        return "it was removed";
    if (!entry->record->was_created || !names)
        return "it was not made by a login";
    if (names->count > 1)
        return xformat("the accounts %s have one uid", list_join(names, " and "));

    const struct role *role = role_that_lists_account(config, entry->account);
    return role ? xformat("the role \"%s\" lists it", role->name) : NULL;
}

void lock_find_bans(const struct config *config, const struct roster *roster)
{
    struct list rules = {0};
    struct error denial;

    for (size_t i = 0; i < config->deny.count; i++)
        if (deny_rule_locks_account(config->deny.at[i]))
            list_add(&rules, config->deny.at[i]);

    const struct deny_index index = deny_index_make(&rules);
    for (size_t i = 0; i < roster->entries.count; i++) {
        struct roster_entry *entry = (struct roster_entry *)roster->entries.at[i];
        const struct identity owner = roster_identity(entry);

        entry->denial = deny_index_holds(&denial, &index, &owner, NULL) ? denial.detail : NULL;
        entry->why_not_locked = NULL;
        if (!entry->record->was_created) { /* It may be a directory's account, whose look-up can hang. */
            entry->account = entry->record->name;
            entry->exists = true;
        } else if (entry->denial || entry->record->lock.config) {
            roster_look_up(roster, entry);
        }
        if (entry->denial)
            entry->why_not_locked = why_not_lock(config, roster, entry);
    }
}

static bool lingers(const char *account)
{
    return tool_has_systemd() && access(xformat(LINGER_DIRECTORY "/%s", account), F_OK) == 0;
}

/* Some programs take 0 for "never". */
static bool has_expired(int64_t expiry)
{
    return expiry > 0 && expiry < clock_wall_ms() / DAY_MS;
}

struct list lock_describe_gaps(const struct roster *roster)
{
    struct list gaps = {0};

    FOR_EACH (const struct roster_entry *entry, &roster->entries) {
        const int64_t *expiry = entry->why_not_locked ? map_get(roster->expiry_by_name, entry->account) : NULL;

        if (entry->why_not_locked && (entry->exists || entry->conflict) && !(expiry && has_expired(*expiry)))
            list_add(&gaps, xformat("the account %s of the banned %s is not locked, because %s. If it exists, its cron "
                                    "jobs and services go on; pam-k8s-oidc ban says what to do",
                                    entry->account, roster_identity(entry).username, entry->why_not_locked));
    }
    if (roster->unreadable.count)
        list_add(&gaps, xformat("no ban reaches an account whose record cannot be read: %s in " OWNERS_DIRECTORY
                                "; pam-k8s-oidc accounts says why",
                                list_show(&roster->unreadable)));
    return gaps;
}

bool lock_is_complete(const struct roster_entry *entry)
{
    return entry->record->lock.config && has_expired(entry->expiry) && !lingers(entry->account);
}

static bool set_expiry(struct error *error, const char *account, int64_t expiry)
{
    const char *arguments[] = {"usermod", xformat("--expiredate=%" PRId64, expiry), "--", account, NULL};

    return tool_run(error, arguments) == TOOL_SUCCEEDED;
}

static bool set_linger(struct error *error, const char *account, const char *verb)
{
    return tool_run(error, (const char *[]){"loginctl", "--no-ask-password", verb, "--", account, NULL}) ==
           TOOL_SUCCEEDED;
}

/* The record comes first, so that no change is forgotten after a crash. */
bool lock_account(struct error *error, const struct config *config, const struct roster_entry *entry)
{
    struct owner_record record = *entry->record;
    bool is_expired = has_expired(entry->expiry), has_linger = lingers(entry->account);

    if (!record.lock.config || !is_expired)
        record.lock.expiry = entry->expiry;
    record.lock.config = config->node->file;
    if (!record.username)
        record.lock.username = owner_record_first_name(entry->record, entry->source);
    record.lock.had_linger |= has_linger;
    if (!owner_record_write(error, &record))
        return false;

    bool is_locked = is_expired || set_expiry(error, entry->account, BAN_EXPIRY);
    return (!has_linger || set_linger(error, entry->account, "disable-linger")) && is_locked;
}

bool unlock_account(struct error *error, const struct roster_entry *entry)
{
    struct owner_record record = *entry->record;
    int64_t expiry = entry->expiry == BAN_EXPIRY ? record.lock.expiry : entry->expiry;

    if (entry->exists && expiry != entry->expiry && !set_expiry(error, entry->account, expiry))
        return false;
    if (entry->exists && record.lock.had_linger && !has_expired(expiry) &&
        !set_linger(error, entry->account, "enable-linger"))
        return false;
    record.lock = (struct account_lock){0};
    return owner_record_write(error, &record);
}

/* Ending processes */

struct sweep {
    struct map *entries_by_uid, *seen;
    struct list *found;
    int signal; /* 0 only looks */
    int64_t latest_pid;
};

static void visit(const struct process *process, void *context)
{
    struct sweep *sweep = context;
    const struct roster_entry *entry =
        map_get(sweep->entries_by_uid, xformat("%" PRId64, process_uid(process->id.pid)));

    if (!entry)
        return;
    sweep->latest_pid = process->id.pid;
    if (map_put(sweep->seen, entry->account, entry))
        list_add(sweep->found, entry);
    if (sweep->signal)
        process_signal(process->id, sweep->signal);
}

/* Returns whether it found a process, or may have missed one. */
static bool sweep_once(struct sweep *sweep, int number)
{
    sweep->signal = number;
    sweep->latest_pid = 0;
    return !process_visit_all(visit, sweep) || sweep->latest_pid;
}

/* Returns whether all have ended. */
static bool signal_and_wait(struct sweep *sweep, int number)
{
    const int64_t end_ms = clock_steady_ms() + GRACE_MS;

    for (int next = number; sweep_once(sweep, next); next = number == SIGKILL ? SIGKILL : 0) {
        if (clock_steady_ms() >= end_ms)
            return false;
        clock_sleep_ms(POLL_MS);
    }
    return true;
}

/* A slice also has the user's processes under other uids, as in a rootless container. */
static bool stop_slices(struct error *error, const struct list *entries)
{
    struct list arguments = {0};

    if (!tool_has_systemd() || entries->count == 0)
        return true;
    list_extend(&arguments, &(struct list){.at = (const void *[]){"systemctl", "--no-block", "stop"}, .count = 3});
    for (size_t i = 0; i < entries->count; i++)
        list_add(&arguments, xformat("user-%u.slice", ((const struct roster_entry *)entries->at[i])->record->uid));
    list_add(&arguments, NULL);
    return tool_run(error, (const char **)arguments.at) == TOOL_SUCCEEDED;
}

bool lock_end_processes(struct error *error, const struct list *entries, struct list *found)
{
    struct sweep sweep = {.entries_by_uid = map_new(), .seen = map_new(), .found = found};

    if (entries->count == 0)
        return true;
    if (!process_can_see_others())
        return FAIL(error, REASON_UNAVAILABLE, "hidepid hides the processes of banned accounts from this command");
    FOR_EACH (const struct roster_entry *entry, entries) {
        map_put(sweep.entries_by_uid, xformat("%u", entry->record->uid), entry);
    }

    bool have_ended = signal_and_wait(&sweep, SIGHUP);
    bool are_stopped = stop_slices(error, found);
    if (have_ended || signal_and_wait(&sweep, SIGTERM) || signal_and_wait(&sweep, SIGKILL))
        return are_stopped;
    error_set(error, REASON_UNAVAILABLE, "the process %" PRId64 " of a banned account has not ended", sweep.latest_pid);
    return ADVISE(error, "it may be waiting for a disk, or this command may lack CAP_KILL");
}
