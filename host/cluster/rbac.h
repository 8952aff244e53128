#ifndef HOST_CLUSTER_RBAC_H
#define HOST_CLUSTER_RBAC_H

#include "common/nolibs/clock.h"
#include "host/policy/roles.h"

/*
 * Asks the clusters about each pending role that could affect this login, and adds those that they allow. Fails if
 * some of those got no answer, and lists them in roles->unanswered.
 */
bool rbac_resolve(struct error *error, struct trace *trace, const struct deadline *deadline,
                  const struct config *config, const struct identity *identity, const struct login *login,
                  struct role_set *roles);

#endif
