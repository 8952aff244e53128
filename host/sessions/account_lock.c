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
    /* 1970-02-12. Administrators use 0, 1 or a recent date, so this date shows that a ban set it. */
    BAN_EXPIRY = 42,
    DAY_MS = 24 * 60 * 60 * 1000,
    GRACE_MS = 1500, /* after each signal, as for an editor to save */
    POLL_MS = 50,
};

/* A pass over all processes, which signals those of banned accounts. */
struct sweep {
    struct map *entries_by_uid, *seen;
    struct list *found;
    int signal; /* 0 only looks */
    int64_t latest_pid;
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
    if (role)
        return xformat("the role \"%s\" lists it", role->name);
    return NULL;
}

void lock_find_bans(const struct config *config, const struct roster *roster)
{
    struct list rules = {0};
    struct error denial;

    FOR_EACH (const struct deny_rule *rule, &config->deny)
        if (deny_rule_locks_account(rule))
            list_add(&rules, rule);

    const struct deny_index index = deny_index_make(&rules);
    for (size_t i = 0; i < roster->entries.count; i++) {
        struct roster_entry *entry = (struct roster_entry *)roster->entries.at[i];
        const struct identity owner = roster_identity(entry);

        entry->denial = NULL;
        if (deny_index_holds(&denial, &index, &owner, NULL))
            entry->denial = denial.detail;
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
        if (!entry->why_not_locked || (!entry->exists && !entry->conflict))
            continue;

        const int64_t *expiry = map_get(roster->expiry_by_name, entry->account);
        if (!expiry || !has_expired(*expiry))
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
    const char *arguments[] = {"loginctl", "--no-ask-password", verb, "--", account, NULL};

    return tool_run(error, arguments) == TOOL_SUCCEEDED;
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

    /* Linger is turned off even if usermod fails. */
    bool is_locked = true;
    if (!is_expired)
        is_locked = set_expiry(error, entry->account, BAN_EXPIRY);
    if (has_linger && !set_linger(error, entry->account, "disable-linger"))
        return false;
    return is_locked;
}

bool unlock_account(struct error *error, const struct roster_entry *entry)
{
    struct owner_record record = *entry->record;
    int64_t expiry = entry->expiry;

    if (expiry == BAN_EXPIRY)
        expiry = record.lock.expiry;
    if (entry->exists && expiry != entry->expiry && !set_expiry(error, entry->account, expiry))
        return false;
    if (entry->exists && record.lock.had_linger && !has_expired(expiry) &&
        !set_linger(error, entry->account, "enable-linger"))
        return false;
    record.lock = (struct account_lock){0};
    return owner_record_write(error, &record);
}

/* Ending processes */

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
    if (!process_visit_all(visit, sweep))
        return true;
    return sweep->latest_pid != 0;
}

/* Sends the signal once, or SIGKILL at each pass. Returns whether all processes have ended. */
static bool signal_and_wait(struct sweep *sweep, int number)
{
    const int64_t end_ms = clock_steady_ms() + GRACE_MS;

    while (sweep_once(sweep, number)) {
        if (clock_steady_ms() >= end_ms)
            return false;
        clock_sleep_ms(POLL_MS);
        if (number != SIGKILL)
            number = 0;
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
    FOR_EACH (const struct roster_entry *entry, entries)
        list_add(&arguments, xformat("user-%u.slice", entry->record->uid));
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
    FOR_EACH (const struct roster_entry *entry, entries)
        map_put(sweep.entries_by_uid, xformat("%u", entry->record->uid), entry);

    bool have_ended = signal_and_wait(&sweep, SIGHUP);
    bool are_stopped = stop_slices(error, found);
    if (!have_ended)
        have_ended = signal_and_wait(&sweep, SIGTERM);
    if (!have_ended)
        have_ended = signal_and_wait(&sweep, SIGKILL);
    if (have_ended)
        return are_stopped;
    error_set(error, REASON_UNAVAILABLE, "the process %" PRId64 " of a banned account has not ended", sweep.latest_pid);
    return ADVISE(error, "it may be waiting for a disk, or this command may lack CAP_KILL");
}
