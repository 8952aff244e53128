/* Applying the config's deny rules. */
#include <stdio.h>

#include "common/util/text.h"
#include "host/policy/policy.h"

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
    struct subject subject = {.identity = identity, .token_id = token_id};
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

/* Applying many deny rules to many sessions, without trying each rule on each session. */

enum {
    MAX_DETAIL_BYTES = 4096
};

static void add_rule(struct map *map, const struct list *names, const struct deny_rule *rule)
{
    for (size_t i = 0; i < names->count; i++)
        list_add(map_list(map, text_lowercase(names->at[i])), rule);
}

struct deny_index deny_index_make(const struct list *rules)
{
    struct deny_index index = {.by_user = map_new(), .by_group = map_new(), .by_token = map_new()};

    FOR_EACH (const struct deny_rule *rule, rules) {
        add_rule(index.by_user, &rule->users, rule);
        add_rule(index.by_group, &rule->groups, rule);
        add_rule(index.by_token, &rule->tokens, rule);
        if (!rule->names_members && !rule->names_tokens)
            list_add(&index.others, rule);
    }
    return index;
}

static void add_rules_for(const struct map *map, const char *name, struct list *out)
{
    const struct list *rules = name ? map_get(map, text_lowercase(name)) : NULL;

    if (rules)
        list_extend(out, rules);
}

struct list deny_index_candidates(const struct deny_index *index, const struct identity *identity, const char *token_id)
{
    struct list rules = {0};

    add_rules_for(index->by_user, identity->username, &rules);
    for (size_t i = 0; i < identity->recorded_names.count; i++)
        add_rules_for(index->by_user, identity->recorded_names.at[i], &rules);
    for (size_t i = 0; i < identity->groups.count; i++)
        add_rules_for(index->by_group, identity->groups.at[i], &rules);
    add_rules_for(index->by_token, token_id, &rules);
    add_rules_for(index->by_token, identity->sign_in.token_id, &rules);
    list_extend(&rules, &index->others);
    return rules;
}

/* It gives its memory back, or that would grow with the sessions times the rules. */
bool deny_index_holds(struct error *error, const struct deny_index *index, const struct identity *identity,
                      const char *token_id)
{
    const struct block *mark = arena_mark();
    char detail[MAX_DETAIL_BYTES];
    struct error denial;
    const struct list rules = deny_index_candidates(index, identity, token_id);
    bool is_denied = deny_evaluate_rules(&denial, &rules, identity, token_id) == RULE_HOLDS;

    snprintf(detail, sizeof(detail), "%s", is_denied ? denial.detail : "");
    arena_release(mark);
    if (is_denied)
        error_set(error, REASON_DENIED, "%s", detail);
    return is_denied;
}
