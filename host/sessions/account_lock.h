/*
 * What a ban does to its owner's account. Cron, `at`, user services and linger start processes that are in no session,
 * so the account is expired, and every process of its uid is ended. The record says what to undo.
 */
#ifndef HOST_SESSIONS_ACCOUNT_LOCK_H
#define HOST_SESSIONS_ACCOUNT_LOCK_H

#include "host/accounts/owner.h"

#define LINGER_DIRECTORY "/var/lib/systemd/linger"

/*
 * Sets each entry's `denial` and `why_not_locked`. It calls roster_look_up() for a denied or locked account that a
 * login made.
 */
void lock_find_bans(const struct config *config, const struct roster *roster);

/* What to tell an administrator about the banned accounts that stay open, and about records that cannot be read. */
struct list lock_describe_gaps(const struct roster *roster);

/* Whether lock_account() has nothing left to do. */
bool lock_is_complete(const struct roster_entry *entry);

/* The caller of these two holds owner_records_lock(). */
bool lock_account(struct error *error, const struct config *config, const struct roster_entry *entry);
bool unlock_account(struct error *error, const struct roster_entry *entry);

/*
 * Ends the processes of these roster entries. Adds each entry that had a process to `found`. Fails if a process is
 * left.
 */
bool lock_end_processes(struct error *error, const struct list *entries, struct list *found);

#endif
