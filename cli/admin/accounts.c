/* `accounts` lists the own accounts and their owners. `accounts release` lets an account get a new owner. */
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/admin/admin.h"
#include "common/util/text.h"
#include "common/util/yaml_schema.h"
#include "host/accounts/template.h"
#include "host/sessions/account_lock.h"
#include "host/sessions/store.h"

enum {
    COLUMNS = 7,
    LOCK_WAIT_MS = 60 * 1000,
};

static const char *chosen_source;

static const char *state_of(const struct roster_entry *entry)
{
    if (entry->conflict)
        return "conflict";
    if (!entry->exists)
        return "removed";
    if (entry->record->lock.config)
        return "locked";
    if (!entry->record->is_finished)
        return "unfinished";
    if (!entry->record->sub)
        return "released";
    return "ok";
}

static void add_row(struct list *cells, const void **row)
{
    list_extend(cells, &(struct list){.at = row, .count = COLUMNS});
}

/* Without a config, the roster follows no rename, and has no username for a record that release 0.2.0 wrote. */
static const struct config *load_config_if_any(void)
{
    struct error error;
    const struct config *config = cli_config(&error);

    if (!config && (cli_config_is_given() || !file_is_absent(cli_config_path())))
        cli_fail(&error, EXIT_NO);
    return config;
}

static int list_accounts(char **arguments)
{
    struct list cells = {0}, conflicts = {0};
    struct roster roster;
    struct error error;

    (void)arguments;
    if (!roster_read(&error, load_config_if_any(), &roster))
        return cli_fail(&error, EXIT_CANNOT_TELL);
    add_row(&cells, (const void *[COLUMNS]){"ACCOUNT", "UID", "STATE", "MADE", "USERNAME", "ISSUER", "SUB"});
    for (size_t i = 0; i < roster.entries.count; i++) {
        struct roster_entry *entry = (struct roster_entry *)roster.entries.at[i];
        const struct owner_record *record = entry->record;
        const char *username = owner_record_latest_name(record, entry->source);
        const char *made = record->was_created ? "at-login" : "by-hand";

        roster_look_up(&roster, entry);
        add_row(&cells, (const void *[COLUMNS]){entry->account, xformat("%u", record->uid), state_of(entry), made,
                                                cli_cell(username), record->issuer, cli_cell(record->sub)});
        if (entry->conflict)
            list_add(&conflicts, xformat("%s; undo that change, or release %s", entry->conflict, record->name));
    }
    FOR_EACH (const char *name, &roster.unreadable) {
        const struct owner_record *record;

        add_row(&cells, (const void *[COLUMNS]){name, "-", "unreadable", "-", "-", "-", "-"});
        if (!owner_record_read(&error, name, &record))
            list_add(&conflicts, error_message(&error));
    }
    cli_print_table(&cells, COLUMNS);
    FOR_EACH (const char *conflict, &conflicts)
        cli_fail(&(struct error){.detail = conflict}, EXIT_YES);
    return EXIT_YES;
}

/* Releasing */

static void log_release(const char *account, const struct owner_record *record, const char *detail)
{
    struct log_line line = {0};

    log_line_add(&line, "owner", "released", LOG_SHORT);
    log_line_add(&line, "account", account, LOG_SHORT);
    if (record) {
        log_line_add(&line, "iss", record->issuer, LOG_SHORT);
        log_line_add(&line, "sub", record->sub, LOG_SHORT);
    }
    log_line_add_detail(&line, detail);
    session_log(line);
}

static void print_files_of(uid_t uid, const char *pattern)
{
    const struct list paths = file_glob(pattern);
    struct stat status;

    FOR_EACH (const char *path, &paths)
        if (lstat(path, &status) == 0 && status.st_uid == uid)
            cli_print(stdout, "  %s", path);
}

static void print_process_of(const struct process *process, void *uid)
{
    if (process_uid(process->id.pid) == *(const uid_t *)uid)
        cli_print(stdout, "  the process %lld (%s)", (long long)process->id.pid, process->name);
}

static void print_leftovers(const struct roster_entry *entry)
{
    static const char *const spools[] = {"/var/spool/cron/atjobs/*", "/var/spool/at/*", "/var/mail/*"};
    static const char *const by_name[] = {"/var/spool/cron/crontabs", "/var/spool/cron", LINGER_DIRECTORY};
    uid_t uid = entry->record->uid;
    const struct passwd *holder = getpwuid(uid);

    cli_print(stdout, "Left of the old owner's, and open to whoever gets the name or the uid %u:", uid);
    if (holder && entry->conflict)
        cli_print(stdout, "  the account %s has that uid now, so some of these may be its own", holder->pw_name);
    else if (holder)
        cli_print(stdout, "  the account %s, with its groups", holder->pw_name);
    print_files_of(uid, xformat("%s/*", template_useradd_default("HOME=", "/home")));
    for (size_t i = 0; i < COUNT(by_name); i++)
        if (!file_is_absent(xformat("%s/%s", by_name[i], entry->account)))
            cli_print(stdout, "  %s/%s", by_name[i], entry->account);
    for (size_t i = 0; i < COUNT(spools); i++)
        print_files_of(uid, spools[i]);
    process_visit_all(print_process_of, &uid);
    cli_print(stdout, "  any other file that this lists: find / -uid %u", uid);
    if (entry->exists && entry->record->lock.config)
        cli_print(stdout, "A ban has expired the account. To open it again, run: usermod --expiredate '' %s",
                  entry->account);
}

static int release_name(const struct roster *roster, const char *name)
{
    const char *advice = "pam-k8s-oidc accounts lists them";
    struct error error;
    bool was_found = list_has(&roster->unreadable, name);

    if (was_found) {
        if (!owner_record_remove(&error, name))
            return cli_fail(&error, EXIT_CANNOT_TELL);
        log_release(name, NULL, "the record could not be read");
        cli_print(stdout, "%s is released. Its record could not be read, so look for the old owner's files yourself.",
                  name);
    }
    for (size_t i = 0; i < roster->entries.count; i++) {
        struct roster_entry *entry = (struct roster_entry *)roster->entries.at[i];

        roster_look_up(roster, entry);
        if (text_is_any_case(entry->account, name) || text_is_any_case(roster_identity(entry).username, name))
            advice = xformat("did you mean the account %s?", entry->account);
        if (!text_is(entry->account, name))
            continue;
        if (!owner_record_remove(&error, entry->record->name))
            return cli_fail(&error, EXIT_CANNOT_TELL);
        was_found = true;
        log_release(name, entry->record, NULL);
        cli_print(stdout, "%s is released. It goes to the next login whose username fits it.", name);
        print_leftovers(entry);
    }
    if (was_found)
        return EXIT_YES;
    error_set(&error, REASON_UNAVAILABLE, "no account of that name has an owner");
    error.fix = advice;
    return cli_fail(&error, EXIT_NO);
}

/* A copy of the roster in which no record has a sub. */
static void forget_subs(const struct roster *roster, const struct source *source, struct roster *out)
{
    *out = *roster;
    out->entries = (struct list){0};
    FOR_EACH (const struct roster_entry *entry, &roster->entries) {
        struct owner_record *record = XCOPY(*entry->record);

        record->username = owner_record_first_name(entry->record, source);
        record->sub = NULL;
        list_add(&out->entries, XCOPY((struct roster_entry){.record = record, .source = entry->source}));
    }
}

/* A ban on an old sub would no longer stop its owner. */
static bool check_bans_hold(const struct config *config, const struct source *source, const struct roster *before,
                            const struct roster *after)
{
    bool do_hold = true;

    lock_find_bans(config, before);
    lock_find_bans(config, after);
    for (size_t i = 0; i < before->entries.count; i++) {
        const struct roster_entry *old = before->entries.at[i], *released = after->entries.at[i];

        if (old->source != source || !old->denial || released->denial)
            continue;
        cli_print(
            stderr,
            "pam-k8s-oidc: nothing is released, because %s is banned only by their old sub; ban that username first",
            roster_identity(old).username);
        do_hold = false;
    }
    return do_hold;
}

static int release_source(const struct config *config, const struct roster *roster, const struct source *source)
{
    struct roster after;
    struct error error;
    size_t count = 0;

    forget_subs(roster, source, &after);
    if (!check_bans_hold(config, source, roster, &after))
        return EXIT_NO;
    for (size_t i = 0; i < roster->entries.count; i++) {
        const struct roster_entry *entry = roster->entries.at[i];
        const struct owner_record record = *((const struct roster_entry *)after.entries.at[i])->record;

        if (entry->source != source || !entry->record->sub || !record.username)
            continue;
        if (!owner_record_write(&error, &record))
            return cli_fail(&error, EXIT_CANNOT_TELL);
        log_release(record.name, entry->record, "the next login under its username gets it");

        const char *condition = "";
        if (entry->denial)
            condition = ", after that name's ban is lifted. The ban no longer follows them to another name";
        cli_print(stdout, "%s goes to the next login as %s%s", record.name, owner_record_latest_name(&record, source),
                  condition);
        count++;
    }
    if (count == 0)
        return cli_fail(&(struct error){.detail = "no account of that source has a sub to forget"}, EXIT_NO);
    return EXIT_YES;
}

static const struct source *find_source(struct error *error, const struct config *config)
{
    struct list names = {0};

    if (config_source(config, chosen_source))
        return config_source(config, chosen_source);
    FOR_EACH (const struct source *source, &config->sources)
        list_add(&names, source->name);
    error_set(error, REASON_CONFIG, "the config has no such source");
    error->fix = schema_suggest(chosen_source, &names, "use one of:");
    return NULL;
}

static int release(char **arguments)
{
    const struct config *config;
    const struct source *source = NULL;
    struct roster roster;
    struct error error;

    if (!arguments[0] == !chosen_source)
        return cli_bad_usage(&accounts_release_command, "it needs either an account's name or --source");
    if (geteuid() != 0)
        return cli_fail(&(struct error){.detail = "only root can release an account; use sudo"}, EXIT_CANNOT_TELL);

    if (chosen_source) {
        config = cli_config(&error);
        if (config)
            source = find_source(&error, config);
        if (!source)
            return cli_fail(&error, EXIT_CANNOT_TELL);
    } else {
        config = load_config_if_any();
    }
    if (owner_records_lock(&error, LOCK_WAIT_MS) < 0 || !roster_read(&error, config, &roster))
        return cli_fail(&error, EXIT_CANNOT_TELL);
    if (source)
        return release_source(config, &roster, source);
    return release_name(&roster, arguments[0]);
}

const struct command accounts_command = {
    .name = "accounts",
    .usage = "[--config FILE]",
    .summary = "List the own accounts and their owners.",
    .reads_config = true,
    .run = list_accounts,
};

static const struct cli_option release_options[] = {
    {"source", "NAME", "forget every sub of this source, and keep the usernames", .value = &chosen_source},
    {0},
};

const struct command accounts_release_command = {
    .name = "accounts release",
    .usage = "(ACCOUNT | --source NAME) [--config FILE]",
    .summary = "Let an account get a new owner. It deletes no account and no file.",
    .options = release_options,
    .reads_config = true,
    .takes_name = true,
    .run = release,
};
