/* Asking RBAC about many identities at once, as `refresh` does. Each question is asked only once. */
#ifndef COMMON_CLUSTER_SURVEY_H
#define COMMON_CLUSTER_SURVEY_H

#include "common/policy/roles.h"

struct question {
    const char *body;
    bool is_refused; /* the cluster has said no; silence is not a refusal */
};

/* All zeroes is the empty survey. */
struct survey {
    struct list clusters;
    struct map *by_name;
};

/* The question gets its answer in survey_run(). */
const struct question *survey_add(struct survey *survey, const struct config *config, const struct identity *identity,
                                  const struct pending_review *review);

/* The clusters share this much time. Fails if some question got no answer. */
bool survey_run(struct error *error, const struct survey *survey, int64_t time_ms);

#endif
