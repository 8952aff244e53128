/* What `refresh` does for own accounts: it announces those that can be made, and locks those of banned owners. */
#include <errno.h>
#include <unistd.h>

#include "cli/admin/check.h"
#include "common/nolibs/clock.h"
#include "common/util/text.h"
#include "host/accounts/nsswitch.h"
#include "host/accounts/template.h"
#include "host/accounts/tool.h"
#include "host/config/config.h"
#include "host/sessions/account_lock.h"
#include "host/sessions/store.h"

#define NSCD_SOCKET "/var/run/nscd/socket"
#define NO_FIRST_LOGIN "no first login works, because "
#define GAPS_NAME "not-locked"

enum {
    LOCK_WAIT_MS = 10 * 1000
};

/* What one reading of the config and the records asks for. */
struct lock_plan {
    enum accounts_caller caller;
    const struct config *config;
    int lock;                   /* -1 if it could not be had, which must not hold up a ban */
    struct list banned, lifted; /* of struct roster_entry */
    struct list gaps;           /* see lock_describe_gaps() */
};

/* What `refresh` and `check` do for ownAccount's `create` */

/* A config that cannot be read now may still want its template. */
static bool is_still_wanted(const struct account_template *template)
{
    if (file_is_absent(template->config))
        return false;

    const struct config *config = config_load(IGNORE_ERROR, template->config, NULL);
    return !config || template_source(config);
}

static bool write_template(struct error *error, const struct account_template *template)
{
    int directory = run_directory_open(error, RUN_DIRECTORY);

    if (directory < 0)
        return false;

    bool written = file_replace(directory, TEMPLATE_NAME, 0600, template_encode(template), false);
    if (!written)
        error_set(error, REASON_UNAVAILABLE, "cannot write " TEMPLATE_PATH ": %s", strerror(errno));
    close(directory);
    return written;
}

static bool remove_template(struct error *error)
{
    if (unlink(TEMPLATE_PATH) == 0 || errno == ENOENT)
        return true;
    return FAIL(error, REASON_UNAVAILABLE, "cannot remove " TEMPLATE_PATH ": %s", strerror(errno));
}

bool cli_refresh_new_accounts(struct error *error, const struct config *config)
{
    const struct source *source = template_source(config);
    struct account_template template;

    if (geteuid() != 0)
        return true;

    bool exists = template_read(&template);
    if (exists && !file_is_same(template.config, config->node->file) && is_still_wanted(&template)) {
        if (!source)
            return true;
        error_set(error, REASON_CONFIG, "only one config on a host may have create, and %s has it", template.config);
        return ADVISE(error, "remove create there, and run refresh again");
    }
    if (!source && exists)
        return remove_template(error);
    if (!source)
        return true;
    if (!template_from_config(error, config, &template)) {
        error_prefix(error, "no account can be made");
        remove_template(IGNORE_ERROR);
        return false;
    }
    if (!write_template(error, &template))
        return false;
    cli_print(stdout, "%s: accounts are made at the first login", source->name);
    return true;
}

/* nscd caches passwd only if nscd.conf says so. A socket without an nscd.conf comes from another system, whose nscd may
 * cache passwd. */
static bool nscd_answers_for_passwd(void)
{
    const struct list lines = file_read_lines("/etc/nscd.conf");
    bool is_enabled = false;

    FOR_EACH (const char *line, &lines) {
        const struct list words = text_split(line, SPACES);

        if (words.count >= 3 && text_is(words.at[0], "enable-cache") && text_is(words.at[1], "passwd"))
            is_enabled = text_after(words.at[2], "yes") != NULL;
    }
    return (is_enabled || lines.count == 0) && access(NSCD_SOCKET, F_OK) == 0;
}

static void check_nsswitch(const struct node *place, struct list *warnings)
{
    struct list sources = {0};
    struct error error;
    const char *holder;

    if (!nsswitch_sources(&error, "passwd", &sources) ||
        !nsswitch_find_account(&error, "pam-k8s-oidc-check", HIGHEST_NEW_UID, &holder))
        check_warn(warnings, place, NO_FIRST_LOGIN "%s", error_message(&error));
    if (!list_has(&sources, NSS_SERVICE)) {
        check_warn(warnings, place,
                   NO_FIRST_LOGIN "the passwd line of " NSSWITCH_PATH " lacks " NSS_SERVICE "; add it at the end");
        return;
    }
    if (!text_is(sources.at[sources.count - 1], NSS_SERVICE))
        check_warn(warnings, place,
                   NO_FIRST_LOGIN NSS_SERVICE " is not last on the passwd line of " NSSWITCH_PATH
                                              "; move it to the end");
    if (nsswitch_returns_early("passwd"))
        check_warn(warnings, place,
                   NO_FIRST_LOGIN "the passwd line of " NSSWITCH_PATH
                                  " has [NOTFOUND=return] or the like; remove that");
    if (!nsswitch_is_installed(NSS_SERVICE))
        check_warn(warnings, place,
                   NO_FIRST_LOGIN NSS_LIBRARY " cannot be loaded; put it in a library directory, and run ldconfig");
    if (nscd_answers_for_passwd())
        check_warn(warnings, place,
                   "nscd is running, and no first login works while it answers for passwd; set \"enable-cache passwd "
                   "no\" in /etc/nscd.conf, and restart nscd");
}

static bool is_written(const struct account_template *wanted)
{
    struct account_template found;

    if (!template_read(&found))
        return false;
    found.config = wanted->config; /* one file can have two paths */

    const struct bytes a = template_encode(&found), b = template_encode(wanted);
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

bool cli_new_accounts_are_announced(const struct config *config)
{
    struct account_template template;

    return template_from_config(IGNORE_ERROR, config, &template) && is_written(&template);
}

void check_new_accounts(const struct config *config, struct findings *found)
{
    struct list *warnings = &found->warnings;
    const struct source *source = template_source(config);
    struct account_template template;
    struct error error;

    if (!source)
        return;

    const struct node *place = tree_place(source->own_account->node, "create");
    check_nsswitch(place, warnings);
    if (!tool_find("useradd"))
        check_warn(warnings, place, NO_FIRST_LOGIN "useradd is missing; install it");
    if (!template_check_uid_map(&error, source->own_account))
        check_warn(&found->errors, place, NO_FIRST_LOGIN "%s", error_message(&error));
    else if (!template_from_config(&error, config, &template))
        check_warn(warnings, place, NO_FIRST_LOGIN "%s", error_message(&error));
    else if (geteuid() == 0 && !is_written(&template))
        check_warn(warnings, place,
                   "first logins need " TEMPLATE_PATH ", which is missing or out of date; run: pam-k8s-oidc refresh");
}

/* The part of `refresh` that locks the accounts of banned owners, and unlocks them when the ban is lifted. */

/*
 * Only the config that has locked an account unlocks it. If that config and its drop-ins are gone, `unban` unlocks the
 * account with any config.
 */
static bool is_lifted(const struct lock_plan *plan, const struct roster_entry *entry)
{
    const char *locked_by = entry->record->lock.config;

    if (!locked_by || entry->denial || entry->conflict)
        return false;
    if (file_is_same(locked_by, plan->config->node->file))
        return true;
    return plan->caller == FOR_UNBAN && file_is_absent(locked_by) && file_is_absent(drop_ins_directory(locked_by));
}

/* The caller closes the lock, also after a failure. */
static bool make_plan(struct error *error, enum accounts_caller caller, struct lock_plan *out)
{
    struct roster roster;

    *out = (struct lock_plan){.caller = caller, .config = cli_config(error), .lock = -1};
    if (!out->config)
        return false;
    out->lock = owner_records_lock(IGNORE_ERROR, LOCK_WAIT_MS);
    if (!roster_read(error, out->config, &roster))
        return false;
    lock_find_bans(out->config, &roster);
    out->gaps = lock_describe_gaps(&roster);
    FOR_EACH (const struct roster_entry *entry, &roster.entries) {
        if (entry->denial && !entry->why_not_locked)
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

    FOR_EACH (const char *line, &said)
        map_put(was_said, line, gaps);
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

    if (!has_changed)
        return;

    int directory = run_directory_open(IGNORE_ERROR, RUN_DIRECTORY);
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

static bool lock_banned(const struct lock_plan *plan)
{
    struct error error;
    bool is_done = true;

    FOR_EACH (const struct roster_entry *entry, &plan->banned) {
        if (lock_is_complete(entry))
            continue;
        if (lock_account(&error, plan->config, entry))
            report(entry, "locked", entry->denial);
        else
            is_done = fail(&error, entry, "locked");
    }
    return is_done;
}

static bool end_processes(const struct lock_plan *plan)
{
    struct list found = {0};
    struct error error;

    if (!lock_end_processes(&error, &plan->banned, &found))
        return cli_fail(&error, false);
    FOR_EACH (const struct roster_entry *entry, &found)
        report(entry, "stopped", "every process of its uid has ended");
    return true;
}

/* A ban must be gone in two readings, some seconds apart. */
static bool unlock_lifted(const struct lock_plan *first)
{
    struct map *expected = map_new();
    struct lock_plan second;
    struct error error;
    bool is_done = true;

    FOR_EACH (const struct roster_entry *entry, &first->lifted)
        map_put(expected, entry->account, first);
    clock_sleep_ms(SECOND_LOOK_MS);
    if (!make_plan(&error, first->caller, &second))
        is_done = cli_fail(&error, false);
    FOR_EACH (const struct roster_entry *entry, &second.lifted) {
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
    struct lock_plan plan;
    struct error error;

    if (geteuid() != 0 || file_is_absent(OWNERS_DIRECTORY) || file_is_absent(cli_config_path()))
        return EXIT_YES;
    if (!make_plan(&error, caller, &plan)) {
        close(plan.lock);
        error_prefix(&error, "no account is locked or unlocked");
        return cli_fail(&error, EXIT_CANNOT_TELL);
    }

    bool is_done = lock_banned(&plan);
    close(plan.lock);
    is_done &= end_processes(&plan);
    if (caller == FOR_REFRESH)
        report_new_gaps(&plan.gaps);
    if (plan.lifted.count)
        is_done &= unlock_lifted(&plan);
    return is_done ? EXIT_YES : EXIT_NO;
}
