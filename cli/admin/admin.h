/* What the subcommands for a host share: accounts, ban, check, explain, refresh and sessions. */
#ifndef CLI_ADMIN_ADMIN_H
#define CLI_ADMIN_ADMIN_H

#include "cli/cli.h"
#include "host/config/config.h"

/* Loads the file that --config names. */
const struct config *cli_config(struct error *error);

/*
 * Runs `task` for each source, in processes side by side, so that sources that hang do not wait for one another.
 * Their output comes in the order of the list. Returns whether all succeeded.
 */
typedef bool source_task(const struct config *config, const struct source *source);
bool cli_each_source(const struct config *config, const struct list *sources, source_task *task);

/* The higher of two exit statuses. */
int cli_worse(int status, int other);

/* Prints rows of `columns` texts each, in columns. The first row is the head. */
void cli_print_table(const struct list *cells, size_t columns);

/* sshd, sudo and su (and so "*") need the account to be in passwd. Returns a warning if it is not, else NULL. */
const char *cli_missing_account(const char *service, const char *account);

enum bounded_result {
    BOUNDED_NO_ANSWER,
    BOUNDED_FALSE,
    BOUNDED_TRUE,
};

/* Runs `task` for each item, side by side and for ten seconds at most in all. Returns a result for each: bounded.c. */
typedef bool bounded_task(const void *item);
const enum bounded_result *cli_run_bounded(const struct list *items, bounded_task *task);

enum {
    SECOND_LOOK_MS = 3000 /* between two readings: someone may be between `rm -r` and `cp -r` of the drop-ins */
};

/* Judges each session again, ends those that must end, and returns an exit status: refresh_sessions.c. */
int cli_refresh_sessions(bool skips_notice);

/* Its first step alone: ends the sessions that a deny rule applies to. */
int cli_end_denied_sessions(void);

/* Locks and unlocks the accounts of banned owners, and returns an exit status: refresh_accounts.c. */
enum accounts_caller {
    FOR_REFRESH,
    FOR_BAN,
    FOR_UNBAN,
};
int cli_refresh_accounts(enum accounts_caller caller);

/* Writes or removes the NSS module's file: new_accounts.c. */
bool cli_refresh_new_accounts(struct error *error, const struct config *config);

/* For a config with `create`: whether that file is up to date. */
bool cli_new_accounts_are_announced(const struct config *config);

#endif
