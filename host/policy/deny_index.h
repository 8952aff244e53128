/* Applying many deny rules to many sessions, without trying each rule on each session. */
#ifndef HOST_POLICY_DENY_INDEX_H
#define HOST_POLICY_DENY_INDEX_H

#include "host/policy/deny.h"

struct deny_index {
    struct map *by_user, *by_group, *by_token; /* from a name in lower case to a list of the rules that have it */
    struct list others;
};

/* For a list of struct deny_rule. */
struct deny_index deny_index_make(const struct list *rules);

/* The only rules that can hold for this identity. One may come more than once. */
struct list deny_index_candidates(const struct deny_index *index, const struct identity *identity,
                                  const char *token_id);

/* Whether deny_evaluate_rules() would give RULE_HOLDS, and if so with that error. */
bool deny_index_holds(struct error *error, const struct deny_index *index, const struct identity *identity,
                      const char *token_id);

#endif
