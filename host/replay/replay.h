/* Single-use tokens: the records on this host, and the Leases that many hosts share. */
#ifndef HOST_REPLAY_REPLAY_H
#define HOST_REPLAY_REPLAY_H

#include <stdint.h>

#include "common/oidc/token.h"
#include "common/util/bytes.h"
#include "host/cluster/cluster.h"

/*
 * replay.c: the dates of the single-use tokens whose records were removed, as a list of ranges with a fixed size. A
 * date never leaves the list. So those tokens stay used, whatever the clock does.
 *
 * A token starts as a range of its own. A full list joins the two neighbours whose gap is smallest for its
 * age. A clock that jumps ahead leaves a gap that is wide and new, so that gap stays open. The tokens that are
 * issued after the clock is corrected fall into it.
 *
 * As text, a range is a line "FIRST-LAST", or "LAST" if it starts at zero. Release 0.1.0 wrote one such "LAST".
 */

enum {
    MAX_RANGES = 256,
    MAX_CLEARED_BYTES = 64 * MAX_RANGES,
};

/* A token's `exp`, and its `iat` or 0. */
struct dates {
    int64_t expires, issued;
};

/* "EXP.IAT", or "EXP" for a token without `iat`. */
const char *dates_format(struct dates dates);

/* Holds each token whose `exp` and `iat` are both from `first` to `last`. */
struct range {
    struct dates first, last;
};

/* All zeroes is the empty list. */
struct cleared {
    size_t count;
    struct range ranges[MAX_RANGES + 1]; /* in order of `first.issued`, then `first.expires` */
};

/* The range that holds these dates, or NULL. */
const struct range *cleared_find(const struct cleared *cleared, struct dates dates);

void cleared_add(struct cleared *cleared, struct dates dates, int64_t now);

/* Adds the ranges in the text. A damaged line counts as a range from 1970 to `now`. */
void cleared_parse(struct bytes text, int64_t now, struct cleared *cleared);

struct bytes cleared_format(const struct cleared *cleared);

/*
 * replay.c: this host's records of single-use tokens, under stateDir:
 *
 *   used/PERIOD/HASH.EXP.IAT  an empty file for each token. PERIOD is EXP / 600, and .IAT may be missing.
 *   used/cleared              the dates of the records that were removed: see struct cleared
 *
 * A login finds its record by name, and removes a few expired ones, so its cost does not grow with their
 * number. A token whose dates are in `cleared` counts as used: its record may be gone, and the clock set back.
 */

/* Creates the record, exclusively and durably. Fails as `replayed` if it exists, `unavailable` if it cannot. */
bool replay_record(struct error *error, const char *state_directory, const struct token *token);

/* Fails as `replayed` if replay_record() would, and changes nothing. */
bool replay_check(struct error *error, const char *state_directory, const struct token *token);

/* Removes every expired record. */
bool replay_clear(struct error *error, const char *state_directory);

/*
 * lease.c: records of single-use tokens that many hosts share. Each token gets one Lease. The API server creates a name
 * only once, so exactly one login succeeds. Dates are compared with the server's clock. This host's clock can only
 * delay the clearing.
 */

/*
 * Creates the token's Lease, with one request. Fails as `replayed` if it exists, as `expired` if the token has
 * expired by the server's clock, and otherwise as `unavailable`. A dry run gives the same result and stores nothing.
 */
bool lease_record(struct error *error, const struct deadline *deadline, struct api *api, const char *namespace,
                  const struct token *token, bool dry_run);

/* In the next two functions, `source` has `singleUse`. If that names no cluster, they do nothing and succeed. */

/*
 * Deletes our Leases whose tokens expired more than an hour ago. It starts no new page after 10,000 Leases or 30 s.
 * That is not a failure: the next call goes on. If sources share a namespace, only the call for the first source clears
 * the namespace.
 */
bool lease_clear(struct error *error, const struct config *config, const struct source *source);

/* Whether this host may create and clear Leases. It makes two dry runs, and changes nothing. */
bool lease_probe(struct error *error, const struct deadline *deadline, const struct config *config,
                 const struct source *source);

#endif
