/*
 * All own accounts of this host, for `accounts`, `ban`, `check` and `refresh`. It reads /etc/passwd and /etc/shadow
 * once, because a look-up for each account would read them for each.
 */
#ifndef HOST_ACCOUNTS_ROSTER_H
#define HOST_ACCOUNTS_ROSTER_H

#include "host/accounts/owner.h"

struct roster_entry {
    const struct owner_record *record;
    const struct source *source; /* or NULL */

    /* Set by roster_look_up(). */
    const char *account;
    bool exists;
    const char *conflict; /* how the record disagrees with passwd; or NULL */
    int64_t expiry;       /* in /etc/shadow, as days since 1970; -1 for none */

    /* Set by lock_find_bans(). */
    const char *denial;   /* of the owner; or NULL */
    const char *obstacle; /* why that ban leaves the account alone; or NULL */
};

struct roster {
    struct list entries;    /* of struct roster_entry */
    struct list unreadable; /* the names of the other files in the directory */
    struct map *names_by_uid, *expiry_by_name;
};

/* `config` may be NULL. */
bool roster_read(struct error *error, const struct config *config, struct roster *out);

/* It asks other sources than /etc/passwd only about an account that was made by hand, or has changed. */
void roster_look_up(const struct roster *roster, struct roster_entry *entry);

/* The owner, as far as the record says. Only a rule for which deny_rule_locks_account() holds can judge it. */
struct identity roster_identity(const struct roster_entry *entry);

#endif
