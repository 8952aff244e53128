/*
 * An owner's record says whose own account an account is. A username can pass to another person, but a `sub` cannot.
 * There is one JSON file for each account. doc/accounts.md gives its format, which must stay readable.
 *
 * The records are kept beside /etc/passwd and not in stateDir. Like the accounts, they hold for every config and every
 * application on the host, and they outlast a purge of the package.
 */
#ifndef HOST_ACCOUNTS_OWNER_RECORD_H
#define HOST_ACCOUNTS_OWNER_RECORD_H

#include <stdint.h>
#include <sys/types.h>

#include "common/util/bytes.h"
#include "common/util/error.h"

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
    const char *latest_username; /* NULL while it is the same */
    uid_t uid;
    bool was_created; /* by a login, and not by hand */
    bool is_finished; /* the record is written before useradd runs, and again with this after it has succeeded */
    struct account_lock lock;
};

/* These two leave out the name. */
struct bytes owner_record_encode(const struct owner_record *record);
struct owner_record *owner_record_decode(struct error *error, struct bytes text, const char *what);

/* `*out` is NULL if the name has no record. Fails as `unavailable`. */
bool owner_record_read(struct error *error, const char *name, const struct owner_record **out);

/*
 * Adds every record to `out`, in name order. It skips a file that is not a readable record, and adds its name to
 * `unreadable`, which may be NULL. Fails as `unavailable` if the directory cannot be listed.
 */
bool owner_records_read_all(struct error *error, struct list *out, struct list *unreadable);

/* When a record was last written, in seconds since 1970. */
int64_t owner_record_time(const char *name);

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

#endif
