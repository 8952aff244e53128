/* Applies the config's deny rules: to one login, or through an index to many sessions. */
#include <stdio.h>

#include "common/util/text.h"
#include "host/policy/policy.h"

enum {
    MAX_DETAIL_BYTES = 4096
};

/* Whom the rules are tested on. */
struct subject {
    const struct identity *identity;
    const char *token_id;
    struct map *groups;  /* in lower case; made on first use */
    const char *unclear; /* the claim about which the latest rule could not tell */
};

static bool has_name(const struct list *names, const char *name)
{
    FOR_EACH (const char *listed, names)
        if (text_is_any_case(listed, name))
            return true;
    return false;
}

static bool is_in_group(struct subject *subject, const char *group)
{
    if (!subject->groups) {
        subject->groups = map_new();
        FOR_EACH (const char *name, &subject->identity->groups)
            map_put(subject->groups, text_lowercase(name), subject);
    }
    return map_get(subject->groups, text_lowercase(group));
}

static enum rule_result test_members(const struct deny_rule *rule, struct subject *subject)
{
    const struct identity *identity = subject->identity;
    const char *claim = identity->source->groups_claim;

    if (!rule->names_members || has_name(&rule->users, identity->username))
        return RULE_HOLDS;
    FOR_EACH (const char *name, &identity->recorded_names)
        if (has_name(&rule->users, name))
            return RULE_HOLDS;
    FOR_EACH (const char *group, &rule->groups)
        if (is_in_group(subject, group))
            return RULE_HOLDS;
    if (rule->groups.count == 0)
        return RULE_FAILS;

    bool groups_are_known = identity->source->is_cluster || (claim && token_claim(identity->claims, claim));
    if (groups_are_known)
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

/* The rule holds if all its conditions hold, and fails if any condition fails. Otherwise it cannot tell. */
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
    FOR_EACH (const struct rule *claim_rule, &rule->claims) {
        if (result == RULE_FAILS)
            break;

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

    FOR_EACH (const struct deny_rule *rule, rules) {
        enum rule_result result = test_rule(rule, &subject);

        if (result == RULE_HOLDS) {
            error_set(error, REASON_DENIED, "the deny rule at %s:%u applies to \"%s\"", rule->node->file,
                      rule->node->line, identity->username);
            return RULE_HOLDS;
        }
        /* The error names the first rule that cannot tell, unless a later rule holds. */
        if (result == RULE_CANNOT_TELL && strongest == RULE_FAILS) {
            strongest = RULE_CANNOT_TELL;
            error_set(error, REASON_DENIED, "the deny rule at %s:%u cannot tell, and so denies \"%s\"",
                      rule->node->file, rule->node->line, identity->username);
            error_advise(error,
                         "the claim \"%s\" is missing or has another type; have the provider send it, or change "
                         "the rule",
                         subject.unclear);
        }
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
    FOR_EACH (const struct deny_rule *rule, &config->deny)
        if (rule->users.count)
            return true;
    return false;
}

bool deny_rule_locks_account(const struct deny_rule *rule)
{
    if (rule->names_tokens || rule->issued_before || rule->groups.count)
        return false;
    if (rule->names_members)
        return rule->claims.count == 0;
    if (rule->claims.count != 1)
        return false;

    const struct rule *only = rule->claims.at[0];
    return text_is(only->claim, "sub") || text_is(only->claim, "/sub");
}

/* The index */

static void add_rule(struct map *map, const struct list *names, const struct deny_rule *rule)
{
    FOR_EACH (const char *name, names)
        list_add(map_list(map, text_lowercase(name)), rule);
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
    if (!name)
        return;

    const struct list *rules = map_get(map, text_lowercase(name));
    if (rules)
        list_extend(out, rules);
}

struct list deny_index_candidates(const struct deny_index *index, const struct identity *identity, const char *token_id)
{
    struct list rules = {0};

    add_rules_for(index->by_user, identity->username, &rules);
    FOR_EACH (const char *name, &identity->recorded_names)
        add_rules_for(index->by_user, name, &rules);
    FOR_EACH (const char *group, &identity->groups)
        add_rules_for(index->by_group, group, &rules);
    add_rules_for(index->by_token, token_id, &rules);
    add_rules_for(index->by_token, identity->sign_in.token_id, &rules);
    list_extend(&rules, &index->others);
    return rules;
}

/* This function gives its memory back. Otherwise memory would grow with the sessions times the rules. */
bool deny_index_holds(struct error *error, const struct deny_index *index, const struct identity *identity,
                      const char *token_id)
{
    const struct block *mark = arena_mark();
    char detail[MAX_DETAIL_BYTES];
    struct error denial;
    const struct list rules = deny_index_candidates(index, identity, token_id);
    bool is_denied = deny_evaluate_rules(&denial, &rules, identity, token_id) == RULE_HOLDS;

    if (is_denied)
        snprintf(detail, sizeof(detail), "%s", denial.detail);
    arena_release(mark);
    if (is_denied)
        error_set(error, REASON_DENIED, "%s", detail);
    return is_denied;
}
