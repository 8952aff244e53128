/* Applying the config's deny rules. */
#ifndef HOST_POLICY_DENY_H
#define HOST_POLICY_DENY_H

#include "host/policy/claims.h"
#include "host/policy/identity.h"

/*
 * RULE_HOLDS if some rule does, else RULE_CANNOT_TELL if some rule cannot tell. Both set the error to `denied`.
 * Only RULE_FAILS allows a login. Only RULE_HOLDS ends a session.
 */
enum rule_result deny_evaluate(struct error *error, const struct config *config, const struct identity *identity,
                               const char *token_id);

/* The same for a list of struct deny_rule. */
enum rule_result deny_evaluate_rules(struct error *error, const struct list *rules, const struct identity *identity,
                                     const char *token_id);

/* Whether any rule has `users`. Only then do an identity's recorded_names matter. */
bool deny_names_users(const struct config *config);

/* Whether its sole condition is `users`, or the claim `sub`. Such a rule is about a person, whatever their token. */
bool deny_rule_locks_account(const struct deny_rule *rule);

#endif
