/* Applying claim rules. */
#ifndef HOST_POLICY_CLAIMS_H
#define HOST_POLICY_CLAIMS_H

#include "common/util/json.h"
#include "host/config/config.h"
#include "host/config/rule.h"

enum rule_result {
    RULE_FAILS,
    RULE_CANNOT_TELL, /* the claim is missing, of a type that the rule cannot compare, or an unverified email */
    RULE_HOLDS,
};

enum rule_result rule_evaluate(const struct source *source, const struct rule *rule, const json_t *claims);

/* The same, but it ignores ASCII case, and an email need not be verified. */
enum rule_result rule_evaluate_for_deny(const struct rule *rule, const json_t *claims);

/* The first of the rules that does not hold, or NULL. */
const struct rule *claims_failing_rule(const struct source *source, const struct list *rules, const json_t *claims);

/* For such a rule, fills in `expected` and `actual`, and `fix` if the value is a near miss. */
void claims_describe(const struct source *source, const struct rule *rule, const json_t *claims, struct error *out);

/* A source's requiredClaims. Fails as `claim`. */
bool claims_require(struct error *error, const struct source *source, const json_t *claims);

#endif
