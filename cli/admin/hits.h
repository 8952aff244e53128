/* Whom this host knows, from its sessions and its owners' records, and what a ban hits among them. */
#ifndef CLI_ADMIN_HITS_H
#define CLI_ADMIN_HITS_H

#include "host/accounts/roster.h"
#include "host/policy/deny.h"
#include "host/sessions/record.h"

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

#endif
