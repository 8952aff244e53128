/* What the owners' records mean: whose each one is, and which account in passwd it is about. Nothing here writes. */
#ifndef HOST_ACCOUNTS_OWNER_H
#define HOST_ACCOUNTS_OWNER_H

#include "host/accounts/owner_record.h"
#include "host/policy/identity.h"

/* Someone who owns an account, or asks for one. */
struct owner {
    const struct source *source;
    const char *issuer, *username;
    const char *sub;     /* NULL if their token has none */
    double token_time;   /* its `iat` */
    struct list records; /* see owner_find_records() */
};

struct owner owner_of_identity(const struct identity *identity);

/* Whether the record is this person's. A released record is, if it has their username and they have no other. */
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

#endif
