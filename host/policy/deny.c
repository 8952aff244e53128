#include "host/policy/deny.h"

#include "common/util/text.h"

struct subject {
    const struct identity *identity;
    const char *token_id;
    struct map *groups;  /* in lower case; made on first use */
    const char *unclear; /* the claim about which the latest rule could not tell */
};

static bool has_name(const struct list *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++)
        if (text_is_any_case(names->at[i], name))
            return true;
    return false;
}

static bool is_in_group(struct subject *subject, const char *group)
{
    const struct list *groups = &subject->identity->groups;

    if (!subject->groups) {
        subject->groups = map_new();
        for (size_t i = 0; i < groups->count; i++)
            map_put(subject->groups, text_lowercase(groups->at[i]), subject);
    }
    return map_get(subject->groups, text_lowercase(group));
}

static enum rule_result test_members(const struct deny_rule *rule, struct subject *subject)
{
    const struct identity *identity = subject->identity;
    const char *claim = identity->source->groups_claim;

    if (!rule->names_members || has_name(&rule->users, identity->username))
        return RULE_HOLDS;
    for (size_t i = 0; i < identity->recorded_names.count; i++)
        if (has_name(&rule->users, identity->recorded_names.at[i]))
            return RULE_HOLDS;
    for (size_t i = 0; i < rule->groups.count; i++)
        if (is_in_group(subject, rule->groups.at[i]))
            return RULE_HOLDS;
    if (!rule->groups.count || identity->source->is_cluster || (claim && token_claim(identity->claims, claim)))
        return RULE_FAILS;
    subject->unclear = claim ? claim : "groups";
    return RULE_CANNOT_TELL;
}

static bool is_older(const struct identity *identity, int64_t seconds)
{
    const json_t *issued = json_object_get(identity->claims, "iat");

    /* Whoever holds the laptop can renew the token, but cannot sign in again. */
    if (identity->sign_in.time)
        return identity->sign_in.time < seconds;
    return !json_is_number(issued) || json_number_value(issued) < (double)seconds;
}

static bool lists_token(const struct deny_rule *rule, const char *token_id)
{
    return token_id && has_name(&rule->tokens, token_id);
}

/* One condition that fails is enough, and all must hold for the rule to hold. */
static enum rule_result test_rule(const struct deny_rule *rule, struct subject *subject)
{
    const struct identity *identity = subject->identity;

    if (rule->from && !text_is(rule->from, identity->source->name))
        return RULE_FAILS;
    if (rule->names_tokens && !lists_token(rule, subject->token_id) && !lists_token(rule, identity->sign_in.token_id))
        return RULE_FAILS;
    if (rule->issued_before && !is_older(identity, rule->issued_before_seconds))
        return RULE_FAILS;

    enum rule_result result = test_members(rule, subject);
    for (size_t i = 0; result != RULE_FAILS && i < rule->claims.count; i++) {
        const struct rule *claim_rule = rule->claims.at[i];
        enum rule_result claim_result = rule_evaluate_for_deny(claim_rule, identity->claims);

        if (claim_result < result) {
            result = claim_result;
            subject->unclear = claim_rule->claim;
        }
    }
    return result;
}

enum rule_result deny_evaluate_rules(struct error *error, const struct list *rules, const struct identity *identity,
                                     const char *token_id)
{
    struct subject subject = {identity, token_id};
    enum rule_result strongest = RULE_FAILS;

    for (size_t i = 0; strongest != RULE_HOLDS && i < rules->count; i++) {
        const struct deny_rule *rule = rules->at[i];
        enum rule_result result = test_rule(rule, &subject);

        if (result <= strongest)
            continue;
        strongest = result;
        error_set(error, REASON_DENIED, "the deny rule at %s:%u %s \"%s\"", rule->node->file, rule->node->line,
                  result == RULE_HOLDS ? "applies to" : "cannot tell, and so denies", identity->username);
        if (result == RULE_CANNOT_TELL)
            error_advise(error,
                         "the claim \"%s\" is missing or has another type; have the provider send it, or change "
                         "the rule",
                         subject.unclear);
    }
    return strongest;
}

enum rule_result deny_evaluate(struct error *error, const struct config *config, const struct identity *identity,
                               const char *token_id)
{
    return deny_evaluate_rules(error, &config->deny, identity, token_id);
}

bool deny_names_users(const struct config *config)
{
    for (size_t i = 0; i < config->deny.count; i++)
        if (((const struct deny_rule *)config->deny.at[i])->users.count)
            return true;
    return false;
}

bool deny_rule_locks_account(const struct deny_rule *rule)
{
    if (rule->names_tokens || rule->issued_before || rule->groups.count)
        return false;
    if (rule->names_members)
        return rule->claims.count == 0;

    const struct rule *only = rule->claims.count == 1 ? rule->claims.at[0] : NULL;
    return only && (text_is(only->claim, "sub") || text_is(only->claim, "/sub"));
}
