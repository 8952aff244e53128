/* Asking RBAC about many identities at once, as `refresh` does. Each question is asked only once. */
#ifndef HOST_CLUSTER_RBAC_BATCH_H
#define HOST_CLUSTER_RBAC_BATCH_H

#include "host/policy/roles.h"

struct question {
    const char *body;
    bool is_refused; /* the cluster has said no; silence is not a refusal */
};

/* All zeroes is the empty batch. */
struct rbac_batch {
    struct list clusters;
    struct map *by_name;
};

/* The question gets its answer in rbac_batch_run(). */
const struct question *rbac_batch_add(struct rbac_batch *batch, const struct config *config,
                                      const struct identity *identity, const struct pending_review *review);

/* The clusters share this much time. Fails if some question got no answer. */
bool rbac_batch_run(struct error *error, const struct rbac_batch *batch, int64_t time_ms);

#endif
