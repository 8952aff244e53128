/* What the subcommands for a host share: accounts, ban, check, explain, refresh and sessions. */
#ifndef CLI_ADMIN_ADMIN_H
#define CLI_ADMIN_ADMIN_H

#include "cli/cli.h"
#include "host/accounts/owner.h"
#include "host/cluster/cluster.h"
#include "host/config/config.h"
#include "host/policy/policy.h"
#include "host/sessions/record.h"
#include "host/sessions/rejudge.h"

/* admin.c */

/* Loads the file that --config names. */
const struct config *cli_config(struct error *error);

/* The same, for a subcommand that has --no-host. */
const struct config *cli_config_for(struct error *error, bool no_host);

/* The higher of two exit statuses. */
int cli_worse(int status, int other);

/* "s", unless the count is 1. */
const char *cli_plural(size_t count);

/* For a table: the text, or "-" for NULL. */
const char *cli_cell(const char *text);

/* Prints rows of `columns` texts each, in columns. The first row is the head. */
void cli_print_table(const struct list *cells, size_t columns);

/* sshd, sudo and su (and so "*") need the account to be in passwd. Returns a warning if it is not, else NULL. */
const char *cli_missing_account(const char *service, const char *account);

/* workers.c: work that runs side by side */

/* Zeroed memory that this process shares with the workers that it starts later. */
void *cli_shared_memory(size_t size);

/*
 * Runs `task` for each source, in processes side by side, so that sources that hang do not wait for one another.
 * Their output comes in the order of the list. Returns whether all succeeded.
 */
typedef bool source_task(const struct config *config, const struct source *source);
bool cli_each_source(const struct config *config, const struct list *sources, source_task *task);

enum bounded_result {
    BOUNDED_NO_ANSWER,
    BOUNDED_FALSE,
    BOUNDED_TRUE,
};

/* Runs `task` for each item, side by side and for ten seconds at most in all. Returns a result for each. */
typedef bool bounded_task(const void *item);
const enum bounded_result *cli_run_bounded(const struct list *items, bounded_task *task);

/* refresh_sessions.c and refresh_accounts.c: the steps of `refresh`, which `ban` and `unban` also take */

enum {
    SECOND_LOOK_MS = 3000 /* between two readings: someone may be between `rm -r` and `cp -r` of the drop-ins */
};

/* Judges each session again, ends those that must end, and returns an exit status. */
int cli_refresh_sessions(bool skips_notice);

/* The first step of cli_refresh_sessions() alone: ends the sessions that a deny rule applies to. */
int cli_end_denied_sessions(void);

/* Locks and unlocks the accounts of banned owners, and returns an exit status. */
enum accounts_caller {
    FOR_REFRESH,
    FOR_BAN,
    FOR_UNBAN,
};
int cli_refresh_accounts(enum accounts_caller caller);

/* Writes or removes the NSS module's file. */
bool cli_refresh_new_accounts(struct error *error, const struct config *config);

/* For a config with `create`: whether that file is up to date. */
bool cli_new_accounts_are_announced(const struct config *config);

/* sessions.c: the recorded sessions at one moment, for `sessions` and `refresh`. */

/* The live sessions: all, or with --config those that it admitted. If this fails, `out` may still have some. */
bool survey_sessions(struct error *error, struct list *out);

struct survey {
    int64_t taken_ms;          /* on clock_steady_ms(), after the configs were read */
    struct list all_sessions;  /* also those that --config leaves out */
    struct list judgements;    /* of struct judgement, prepared */
    struct list config_errors; /* of struct error */
};

/* The same sessions, each with its kind and its config. It asks neither passwd nor a cluster. */
bool survey_take(struct error *error, struct survey *out);

/* Ends these sessions, unless another run just has, and says so. The caller holds the notes' lock. */
bool survey_end(const struct list *endings);

/* hits.c: the people in this host's sessions and owners' records, and which of them a ban hits */

struct sightings {
    struct roster roster;
    struct list sessions;   /* of every config */
    struct list identities; /* of those sessions, in the same order */
    struct list usernames;  /* all of them */
    struct map *has_username;
};

/* Only root sees sessions. `config` may be NULL. If this fails, `out` has what could be read. */
bool sightings_take(struct error *error, const struct config *config, struct sightings *out);

/* These compare names as deny rules do. The lists are of struct session, of struct roster_entry, and of deny rules. */
bool sightings_have(const struct sightings *seen, const char *username);
struct list sightings_sessions_of(const struct sightings *seen, const char *username);
struct list sightings_accounts_of(const struct sightings *seen, const char *username);
struct list sightings_rules_against(const struct sightings *seen, const struct config *config, const char *username);

struct hits {
    size_t sessions, accounts;
};

/* One for each of the config's deny rules. */
const struct hits *hits_count(const struct sightings *seen, const struct config *config);

/* As in "1 session and 0 accounts". */
const char *hits_in_words(size_t sessions, size_t accounts);

/* credential.c: the host's own credential for a cluster: how long it lasts, and renewing it. No message holds a token.
 */

struct credential_life {
    const char *what; /* for messages */
    struct date start, end;
    bool kubelet_renews;
};

/* Of the token or the client certificate, whichever ends first. A plugin's credential has no dates. */
struct credential_life credential_life(const struct access *access);

/* Whether the cluster would renew the token. It asks for a short-lived token, and drops that token. */
bool renewal_probe(struct error *error, const struct deadline *deadline, const struct source *cluster, struct api *api);

/* Replaces the token if half of its life is gone. Returns a sentence about what it did, or NULL. */
const char *renewal_run(struct error *error, const struct config *config, const struct source *cluster);

/* metrics.c: what `refresh --metrics` writes, in Prometheus's text format. doc/monitoring.md lists the metrics. */

/* All zeroes means failure, so a source whose process was killed has failed. */
struct source_outcome {
    bool up, renewal_ok;
};

/* `config` is NULL if it could not be loaded. Otherwise `outcomes` has one entry for each of its sources. */
bool metrics_write(struct error *error, const char *path, const struct config *config,
                   const struct source_outcome *outcomes, bool success);

#endif
