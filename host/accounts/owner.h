/* Whose own account an account is. */
#ifndef HOST_ACCOUNTS_OWNER_H
#define HOST_ACCOUNTS_OWNER_H

#include <stdint.h>
#include <sys/types.h>

#include "common/util/bytes.h"
#include "common/util/error.h"
#include "host/policy/policy.h"

/* owner.c: an owner's record says whose own account an account is. A username can pass to another person, but a `sub`
 * cannot. There is one JSON file for each account. doc/accounts.md gives its format, which must stay readable.
 *
 * The records are kept beside /etc/passwd and not in stateDir. Like the accounts, they hold for every config and every
 * application on the host, and they outlast a purge of the package.
 */

#define OWNERS_DIRECTORY "/etc/pam-k8s-oidc-accounts"

/* What a ban has changed, so that exactly this can be undone. */
struct account_lock {
    const char *config; /* the path of the config that has the ban; NULL if the account is not locked */
    int64_t expiry;     /* the field of /etc/shadow before the ban; -1 if it was empty */
    bool had_linger;
    const char *username; /* for a record without one, so that a change to `match` lifts no lock; or NULL */
};

struct owner_record {
    const char *name; /* of its file, and of the account unless that was renamed since */
    const char *issuer;
    const char *sub;             /* NULL after `accounts release --source` */
    const char *username;        /* at the first login; NULL in a record that 0.2.0 wrote */
    const char *latest_username; /* NULL while it is the same as `username` */
    uid_t uid;
    bool was_created; /* by a login, and not by hand */
    bool is_finished; /* false from before useradd runs until useradd has succeeded */
    struct account_lock lock;
};

/* The encoded record does not have the name. */
struct bytes owner_record_encode(const struct owner_record *record);
struct owner_record *owner_record_decode(struct error *error, struct bytes text, const char *what);

/* `*out` is NULL if the name has no record. Fails as `unavailable`. */
bool owner_record_read(struct error *error, const char *name, const struct owner_record **out);

/*
 * Adds every record to `out`, in name order. It skips a file that is not a readable record, and adds its name to
 * `unreadable`, which may be NULL. Fails as `unavailable` if the directory cannot be listed.
 */
bool owner_records_read_all(struct error *error, struct list *out, struct list *unreadable);

/* The first of these records that has the uid, or NULL. */
const struct owner_record *owner_records_find_uid(const struct list *records, uid_t uid);

/* Why this process cannot write a record, or NULL. */
const char *owner_records_write_error(void);

/* Whoever changes a record holds this lock. Returns a file to close, or -1. */
int owner_records_lock(struct error *error, int64_t wait_ms);

/* Each change is on disk when its function returns. */
bool owner_record_write(struct error *error, const struct owner_record *record);
bool owner_record_rename(struct error *error, const char *name, const char *new_name);
bool owner_record_remove(struct error *error, const char *name);

/* owner.c: whose each record is, and which account in passwd it is about. These functions write nothing. */

/* Someone who owns an account, or asks for one. */
struct owner {
    const struct source *source;
    const char *issuer, *username;
    const char *sub;     /* NULL if their token has none */
    double token_time;   /* its `iat` */
    struct list records; /* see owner_find_records() */
};

struct owner owner_of_identity(const struct identity *identity);

/*
 * Whether the record is this person's. A released record is theirs if it has their username, and no record has their
 * `sub`.
 */
bool owner_has_record(const struct owner *owner, const struct owner_record *record);

/* Fills in `records`. There is at most one, unless 0.2.0 made a person several. `account` is where to look first. */
bool owner_find_records(struct error *error, struct owner *owner, const char *account);

/* The usernames in these records, which a deny rule may name. */
struct list owner_recorded_names(const struct owner *owner);

/* For many identities: an index of all records that can be read, and one identity's recorded names by that index. */
const struct map *owner_index_make(void);
struct list owner_index_names(const struct map *index, const struct identity *identity);

/* The owner's record as it should be after this login, or NULL if it is up to date. */
const struct owner_record *owner_updated_record(const struct owner *owner);

/* The source that a record's owner logs in from, or NULL. */
const struct source *owner_record_source(const struct config *config, const struct owner_record *record);

/* The owner's first and latest username. `source` may be NULL. Either result is NULL if nothing says what it is. */
const char *owner_record_first_name(const struct owner_record *record, const struct source *source);
const char *owner_record_latest_name(const struct owner_record *record, const struct source *source);

/* The name of its account today. That is the record's own name, unless `usermod -l` has changed it within uidRange. */
const char *owner_record_account(const struct owner_record *record, const struct source *source);

/* Fails as `no-role` unless passwd has that account with the record's uid, or has neither the name nor the uid. */
bool owner_record_matches_passwd(struct error *error, const struct owner_record *record, const char *account);

/*
 * roster.c: all own accounts of this host, for `accounts`, `ban`, `check` and `refresh`. It reads /etc/passwd and
 * /etc/shadow once. A look-up for each account would read those files again each time.
 */

struct roster_entry {
    const struct owner_record *record;
    const struct source *source; /* or NULL */

    /* Set by roster_look_up(). */
    const char *account;
    bool exists;
    const char *conflict; /* how the record disagrees with passwd; or NULL */
    int64_t expiry;       /* in /etc/shadow, as days since 1970; -1 for none */

    /* Set by lock_find_bans(). */
    const char *denial;         /* of the owner; or NULL */
    const char *why_not_locked; /* why that ban leaves the account alone; or NULL */
};

struct roster {
    struct list entries;    /* of struct roster_entry */
    struct list unreadable; /* the names of the other files in the directory */
    struct map *names_by_uid, *expiry_by_name;
};

/* `config` may be NULL. */
bool roster_read(struct error *error, const struct config *config, struct roster *out);

/*
 * Fills in what passwd says. Other sources than /etc/passwd are asked only if the account was made by hand or has
 * changed.
 */
void roster_look_up(const struct roster *roster, struct roster_entry *entry);

/* The owner, as far as the record says. Only a rule for which deny_rule_locks_account() holds can judge it. */
struct identity roster_identity(const struct roster_entry *entry);

#endif
