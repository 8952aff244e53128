/* `ban` and `unban`: a deny rule in a drop-in of its own, and what `refresh` would do about it, at once. */
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <unistd.h>

#include "cli/admin/check.h"
#include "common/nolibs/provisional.h"
#include "common/util/digest.h"
#include "common/util/near_miss.h"
#include "common/util/safe_path.h"
#include "common/util/text.h"
#include "host/config/config.h"
#include "host/policy/policy.h"
#include "host/sessions/account_lock.h"

#define AT_THE_PROVIDER                                                                                                \
    "End the sign-in at the provider too. Until then it opens every other host, and a browser that is still "          \
    "signed in can start a new one."

enum {
    SHOWN_NAME_BYTES = 100,
    DIGEST_DIGITS = 12,
};

static bool before_now, unseen;

struct ban {
    const char *username;
    const char *config_path;
    const struct config *config; /* NULL if it does not load */
    struct error config_error;
    const char *file, *file_before_now; /* the paths of this name's two drop-ins */
};

/* Deny rules ignore case, so the files' names do too. The digest keeps two usernames apart. */
static bool name_files(struct error *error, struct ban *ban)
{
    const char *lower = text_lowercase(ban->username), *digest = sha256_hex(error, bytes_of(lower));
    const struct list pieces = text_split(lower, " !\"#$%&'()*,/:;<=>?[\\]^`{|}~");
    const char *shown = list_join(&pieces, "-");

    if (!digest)
        return false;
    if (!text_is_word(shown))
        shown = "user";

    const char *stem = xformat("%s/ban-%.*s-%.*s", drop_ins_directory(ban->config_path), SHOWN_NAME_BYTES, shown,
                               DIGEST_DIGITS, digest);
    ban->file = xformat("%s" BAN_FILE_ENDING, stem);
    ban->file_before_now = xformat("%s-before" BAN_FILE_ENDING, stem);
    return true;
}

static bool prepare(struct error *error, const char *username, struct ban *ban)
{
    *ban = (struct ban){.username = username, .config_path = file_absolute(error, cli_config_path())};
    if (!ban->config_path)
        return false;
    if (geteuid() != 0)
        return FAIL(error, REASON_UNAVAILABLE, "only root can do this; use sudo");
    if (!*username || text_has_control(username) || !json_string(username))
        return FAIL(error, REASON_USERNAME, "a username is UTF-8 text without control characters");
    if (file_is_absent(ban->config_path))
        return FAIL(error, REASON_CONFIG, "there is no config at %s", ban->config_path);
    ban->config = cli_config(&ban->config_error);

    /* The caller may be in a session that ends. */
    signal(SIGHUP, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    return name_files(error, ban);
}

/* Before the ban is written */

static bool check_name(struct error *error, const struct ban *ban, const struct sightings *seen)
{
    if (sightings_have(seen, ban->username))
        return true;

    if (!ban->config) { /* Nothing can tell whether the name is right, and nobody can log in meanwhile. */
        *error = ban->config_error;
        return false;
    }

    const char *mistake = deny_user_mistake(ban->config, NULL, ban->username);
    const char *difference = near_miss(&seen->usernames, ban->username);
    if (!mistake && unseen)
        return true;
    if (mistake)
        error_set(error, REASON_USERNAME, "\"%s\" can never match, since %s", ban->username, mistake);
    else
        error_set(error, REASON_USERNAME, "\"%s\" is in no session and no owner's record on this host", ban->username);

    const char *advice = difference ? difference : "pam-k8s-oidc sessions and pam-k8s-oidc accounts list the usernames";
    if (mistake)
        return ADVISE(error, "%s", advice);
    return ADVISE(error, "%s. If the name is right, add --unseen", advice);
}

static bool may_come_from(const struct ban *ban, const struct sightings *seen, const struct source *source)
{
    const struct list sessions = sightings_sessions_of(seen, ban->username);
    const struct list entries = sightings_accounts_of(seen, ban->username);
    bool was_seen = false;

    FOR_EACH (const struct session *session, &sessions)
        was_seen |= text_is(session->source, source->name);
    FOR_EACH (const struct roster_entry *entry, &entries)
        was_seen |= entry->source == source;
    return was_seen || !deny_user_mistake(ban->config, source->name, ban->username);
}

static bool check_sources_are_bound(struct error *error, const struct ban *ban, const struct sightings *seen)
{
    if (!ban->config) {
        *error = ban->config_error;
        return false;
    }
    FOR_EACH (const struct source *source, &ban->config->sources) {
        if (source->audiences.count == 0 || !may_come_from(ban, seen, source))
            continue;
        error_set(error, REASON_CONFIG,
                  "the source \"%s\" takes bare tokens, and a renewed one would pass --before-now", source->name);
        return ADVISE(error, "ban the name without --before-now, and unban it when the provider has ended the sign-in");
    }
    return true;
}

static bool write_drop_in(struct error *error, const struct ban *ban, const char *path, const char *conditions)
{
    const char *text = xformat("# Written by pam-k8s-oidc ban at %s. To lift it, use pam-k8s-oidc unban.\n"
                               "deny:\n  - {users: [%s]%s}\n",
                               date_format(clock_wall_ms() / 1000),
                               json_dumps(json_string(ban->username), JSON_ENCODE_ANY), conditions);
    const struct config_file file = {.path = path, .content = bytes_of(text)};
    int directory;

    if (!tree_parse(error, path, file.content))
        return false;
    if (ban->config && file_is_absent(path) && !config_accepts_drop_in(error, ban->config_path, &file))
        return false;
    if (safe_path_open_directory(error, drop_ins_directory(ban->config_path), true, &directory) != PATH_SAFE)
        return false;

    /* An application that is not root must be able to read it. */
    bool written = file_replace(directory, strrchr(path, '/') + 1, 0644, file.content, true);
    if (written)
        cli_print(stdout, "wrote %s", path);
    else
        error_set(error, REASON_UNAVAILABLE, "cannot write %s: %s", path, strerror(errno));
    close(directory);
    return written;
}

static bool write_ban(struct error *error, const struct ban *ban)
{
    if (!before_now)
        return write_drop_in(error, ban, ban->file, "");

    /*
     * Sign-ins are dated in whole seconds. The rule also stops those of this second. So the command waits for the next
     * second, and a sign-in after the command works.
     */
    const int64_t next = clock_wall_ms() / 1000 + 1;
    if (!write_drop_in(error, ban, ban->file_before_now, xformat(", issuedBefore: \"%s\"", date_format(next))))
        return false;
    while (clock_wall_ms() / 1000 == next - 1)
        clock_sleep_ms(50);
    return true;
}

static bool check_and_write(struct error *error, const struct ban *ban, const struct sightings *seen)
{
    if (!check_name(error, ban, seen))
        return false;
    if (before_now && !check_sources_are_bound(error, ban, seen))
        return false;
    return write_ban(error, ban);
}

/* After the ban is written */

static const char *quoted_for_shell(const char *word)
{
    const struct list pieces = text_split(word, "'");

    if (text_only(word, LOWER UPPER DIGITS "._-@"))
        return word;
    return xformat("'%s'", list_join(&pieces, "'\\''"));
}

static void print_commands(const char *account, uid_t uid, const char *cause)
{
    cli_print(stdout,
              "The account %s is not locked, because %s. If it is theirs alone, stop its cron jobs and services:",
              account, cause);
    printf("  usermod --expiredate 1 %s\n", quoted_for_shell(text_escape(account, "", LOG_SHORT)));
    printf("  loginctl disable-linger %u\n  systemctl stop user-%u.slice\n", uid, uid);
    printf("  pkill --signal KILL --uid %u\n", uid);
}

/* An account that was made by hand has no record until its owner's next login. */
static void print_unrecorded_account(const struct config *config, const struct source *source, const char *username)
{
    const struct own_account *own = source->own_account;
    const char *account = match_account_of(own, username);
    const struct owner_record *record;

    if (!account)
        account = match_account_of(own, text_lowercase(username));
    if (account && source->lowercase_username)
        account = text_lowercase(account);
    if (!account || !text_is_any_case(match_username_of(own, account), username) || own->earlier_issuer)
        return;

    if (owner_record_read(IGNORE_ERROR, account, &record) && record)
        return;
    if (role_that_lists_account(config, account))
        return;

    /* It may have been taken out of memberOf already. */
    const struct passwd *entry = getpwnam(account);
    if (entry && provisional_range_is_valid(entry->pw_uid, entry->pw_uid))
        print_commands(account, entry->pw_uid, "it has no owner's record that can be read");
}

/* Returns how many accounts the ban locks. */
static size_t report_accounts(const struct ban *ban, const struct sightings *seen)
{
    const struct config *config = cli_config(IGNORE_ERROR); /* with the ban */
    const struct list entries = sightings_accounts_of(seen, ban->username);
    size_t locked = 0;

    if (!config)
        return 0;
    lock_find_bans(config, &seen->roster);
    for (size_t i = 0; i < entries.count; i++) {
        struct roster_entry *entry = (struct roster_entry *)entries.at[i];

        roster_look_up(&seen->roster, entry);
        if (!entry->why_not_locked)
            locked++;
        else if (entry->conflict)
            cli_print(stdout, "The account %s is not locked, because %s. Undo that change, and ban again.",
                      entry->account, entry->conflict);
        else if (entry->exists)
            print_commands(entry->account, entry->record->uid, entry->why_not_locked);
    }
    if (entries.count)
        return locked;
    FOR_EACH (const struct source *source, &config->sources)
        print_unrecorded_account(config, source, ban->username);
    if (seen->roster.unreadable.count)
        cli_print(stdout, "Their account's record may be one that cannot be read: %s",
                  list_show(&seen->roster.unreadable));
    return locked;
}

/* Returns how many of the name's sessions are this config's. */
static size_t report_sessions(const struct ban *ban, const struct sightings *seen, int *status)
{
    const struct list sessions = sightings_sessions_of(seen, ban->username);
    size_t ours = 0;

    FOR_EACH (const struct session *session, &sessions) {
        if (file_is_same(session->config, ban->config_path)) {
            ours++;
            continue;
        }
        cli_print(
            stderr,
            "pam-k8s-oidc: the session %s goes on, because another config admitted it; ban again with --config %s",
            session->id, session->config);
        *status = cli_worse(*status, EXIT_NO);
    }
    return ours;
}

static int enforce(const struct ban *ban, const struct sightings *seen)
{
    int status = cli_end_denied_sessions();
    size_t sessions = report_sessions(ban, seen, &status), accounts = 0;

    if (!ban->config) {
        struct error error = ban->config_error;

        error_prefix(&error, "the ban is written, but no account is locked until the config loads");
        return cli_fail(&error, EXIT_CANNOT_TELL);
    }
    if (!before_now) {
        status = cli_worse(status, cli_refresh_accounts(FOR_BAN));
        accounts = report_accounts(ban, seen);
    }

    const char *how_long = before_now ? " until a new sign-in" : "";
    const char *caveat = status == EXIT_YES ? "" : ", but see the errors above";
    cli_print(stdout, "%s is banned on this host%s. The ban hits %s%s.", ban->username, how_long,
              hits_in_words(sessions, accounts), caveat);
    return status;
}

static int ban_name(const char *username)
{
    struct sightings seen;
    struct error error;
    struct ban ban;

    if (!prepare(&error, username, &ban))
        return cli_fail(&error, EXIT_CANNOT_TELL);

    /* What cannot be read is reported when the ban is enforced. */
    sightings_take(IGNORE_ERROR, ban.config, &seen);
    if (check_and_write(&error, &ban, &seen))
        return enforce(&ban, &seen);
    error_prefix(&error, "nobody is banned");
    return cli_fail(&error, EXIT_NO);
}

static int ban(char **arguments)
{
    if (!arguments[0])
        return cli_bad_usage(&ban_command, "it needs a username, with its prefix");

    int status = ban_name(arguments[0]);
    if (before_now)
        puts(AT_THE_PROVIDER);
    return status;
}

/* unban */

static bool remove_drop_in(struct error *error, const char *path, bool *has_removed)
{
    if (unlink(path) != 0) {
        if (errno == ENOENT)
            return true;
        return FAIL(error, REASON_UNAVAILABLE, "cannot remove %s: %s", path, strerror(errno));
    }
    cli_print(stdout, "removed %s", path);
    *has_removed = true;
    return true;
}

static bool check_unlocked(const struct sightings *seen, const char *username)
{
    const struct list entries = sightings_accounts_of(seen, username);
    bool are_unlocked = true;

    FOR_EACH (const struct roster_entry *entry, &entries) {
        const struct owner_record *record = entry->record;

        if (!record->lock.config)
            continue;
        cli_print(stdout, "the account %s is still locked, by the config %s", record->name, record->lock.config);
        are_unlocked = false;
    }
    return are_unlocked;
}

static int unban(char **arguments)
{
    struct sightings seen;
    struct error error;
    struct ban ban;
    bool has_removed = false;

    if (!arguments[0])
        return cli_bad_usage(&unban_command, "it needs a username, with its prefix");
    if (!prepare(&error, arguments[0], &ban))
        return cli_fail(&error, EXIT_CANNOT_TELL);
    if (!remove_drop_in(&error, ban.file, &has_removed))
        return cli_fail(&error, EXIT_CANNOT_TELL);
    if (!remove_drop_in(&error, ban.file_before_now, &has_removed))
        return cli_fail(&error, EXIT_CANNOT_TELL);
    if (!has_removed)
        cli_print(stderr,
                  "pam-k8s-oidc: ban has written no drop-in for \"%s\" on this host; pam-k8s-oidc check lists the bans",
                  ban.username);

    const struct config *config = cli_config(&error);
    if (!config) {
        error_prefix(&error, "nobody can log in, and no account is unlocked, until the config loads");
        return cli_fail(&error, EXIT_CANNOT_TELL);
    }

    int status = cli_refresh_accounts(FOR_UNBAN);
    if (!has_removed)
        status = cli_worse(status, EXIT_NO);
    sightings_take(IGNORE_ERROR, config, &seen);

    const struct list rules = sightings_rules_against(&seen, config, ban.username);
    FOR_EACH (const struct deny_rule *rule, &rules) {
        const char *condition = deny_rule_locks_account(rule) ? "" : ", if its other conditions hold";

        cli_print(stdout, "the deny rule at %s still denies %s%s", tree_where(rule->node), ban.username, condition);
    }
    if (rules.count || !check_unlocked(&seen, ban.username))
        return cli_worse(status, EXIT_NO);
    if (has_removed)
        cli_print(stdout, "%s is no longer banned by name on this host.", ban.username);
    return status;
}

static const struct cli_option ban_options[] = {
    {"before-now", NULL, "ban only the sign-ins so far, as for a stolen laptop", .flag = &before_now},
    {"unseen", NULL, "ban a name that is in no session or record on this host", .flag = &unseen},
    {0},
};

const struct command ban_command = {
    .name = "ban",
    .usage = "[--before-now] [--unseen] [--config FILE] USERNAME",
    .summary = "Deny a username, end its sessions, and lock its own account.",
    .options = ban_options,
    .reads_config = true,
    .takes_name = true,
    .run = ban,
};

const struct command unban_command = {
    .name = "unban",
    .usage = "[--config FILE] USERNAME",
    .summary = "Undo what ban did.",
    .reads_config = true,
    .takes_name = true,
    .run = unban,
};
