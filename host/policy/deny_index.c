#include "host/policy/deny_index.h"

#include <stdio.h>

#include "common/util/text.h"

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

    for (size_t i = 0; i < rules->count; i++) {
        const struct deny_rule *rule = rules->at[i];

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
