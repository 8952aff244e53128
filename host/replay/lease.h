/*
 * Records of single-use tokens that many hosts share: one Lease for each token. The API server creates a name only
 * once, so exactly one login succeeds. All dates are compared with its clock, never with this host's.
 */
#ifndef HOST_REPLAY_LEASE_H
#define HOST_REPLAY_LEASE_H

#include "common/oidc/token.h"
#include "host/cluster/api.h"

/*
 * Creates the token's Lease, with one request. Fails as `replayed` if it exists, as `expired` if the token has
 * expired by the server's clock, and otherwise as `unavailable`. A dry run gives the same result and stores nothing.
 */
bool lease_record(struct error *error, const struct deadline *deadline, struct api *api, const char *namespace,
                  const struct token *token, bool dry_run);

/* For the next two, `source` is the one that has `singleUse`. They do nothing, and succeed, unless it names a cluster.
 */

/*
 * Deletes our Leases whose tokens expired more than an hour ago. It starts no new page
 * after 10,000 Leases or 30 s, which is no failure: the next call goes on. If sources share a namespace, only the
 * call for the first of them clears it.
 */
bool lease_clear(struct error *error, const struct config *config, const struct source *source);

/* Whether this host may create and clear Leases. It makes two dry runs, and changes nothing. */
bool lease_probe(struct error *error, const struct deadline *deadline, const struct config *config,
                 const struct source *source);

#endif
