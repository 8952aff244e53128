/* A deny rule with a mistake bans no one, and nothing else would show that. */
#include "common/base/text.h"
#include "common/config/rule.h"
#include "common/core/clock.h"
#include "tools/cli/check.h"

static bool has_prefix(const char *name, const char *prefix)
{
    return text_after(text_lowercase(name), text_lowercase(prefix)) != NULL;
}

/* Why no token of this source has that username; or NULL. */
static const char *user_problem(const struct source *source, const char *user)
{
    const char *prefix = source->is_cluster ? "system:serviceaccount:" : source->username_prefix;

    if (!has_prefix(user, prefix))
        return xformat("it lacks the prefix \"%s\"", prefix);
    if (!user[strlen(prefix)])
        return "it is only the prefix";
    if (source->is_cluster && !strchr(user + strlen(prefix), ':'))
        return "it is not system:serviceaccount:NAMESPACE:NAME";
    if (source_uses_email(source) && !strchr(user, '@'))
        return xformat("the usernames of \"%s\" are e-mail addresses", source->name);
    return NULL;
}

static void check_user(const struct config *config, const struct deny_rule *rule, const char *user,
                       struct list *warnings)
{
    struct list problems = {0};

    for (size_t i = 0; i < config->sources.count; i++) {
        const struct source *source = config->sources.at[i];

        if (rule->from && !text_is(rule->from, source->name))
            continue;

        const char *problem = user_problem(source, user);
        if (!problem)
            return;
        list_add(&problems, problem);
    }
    check_warn(warnings, tree_place(rule->node, "users"), "\"%s\" in this deny rule can never match, since %s", user,
               problems.count ? list_join(&problems, ", and ") : "there is no source");
}

static void check_groups(const struct source *from, const struct deny_rule *rule, struct list *warnings)
{
    const struct node *place = tree_place(rule->node, "groups");
    const char *prefix = from->is_cluster ? "system:" : from->groups_prefix;

    if (!from->is_cluster && !from->groups_claim)
        check_warn(warnings, place,
                   "\"%s\" has no groupsClaim, so this deny rule cannot tell, and denies all its users", from->name);
    for (size_t i = 0; i < rule->groups.count; i++)
        if (!has_prefix(rule->groups.at[i], prefix))
            check_warn(warnings, place, "\"%s\" in this deny rule can never match, since it lacks the prefix \"%s\"",
                       (const char *)rule->groups.at[i], prefix);
}

static void check_literal(const struct deny_rule *rule, const char *text, struct list *warnings)
{
    if (strchr(text, '*'))
        check_warn(warnings, rule->node,
                   "\"*\" is not a wildcard in \"%s\"; for a pattern, write claims: {CLAIM: {glob: \"a*\"}}", text);
    else if (!text_is(text, text_trim(text)) || strstr(text, "\u00a0") || strstr(text, "\u200b"))
        check_warn(warnings, rule->node, "\"%s\" in this deny rule has white space that is easy to miss; remove it",
                   text);
    else if (strstr(text, ", ") && !strchr(text, '=')) /* an LDAP name has both */
        check_warn(warnings, rule->node, "\"%s\" in this deny rule is one name; quote each name by itself", text);
}

static void check_claim(const struct source *from, const struct deny_rule *rule, const struct rule *claim,
                        struct list *warnings)
{
    bool has_username = text_is(claim->claim, from->username_claim) && *from->username_prefix;

    for (size_t i = 0; i < claim->tests.count; i++) {
        const struct rule_test *test = claim->tests.at[i];

        if (test->kind != RULE_GLOB)
            check_literal(rule, test->text, warnings);
        if (has_username && has_prefix(test->text, from->username_prefix))
            check_warn(warnings, rule->node, "the claim \"%s\" has no prefix; remove it from \"%s\", or use users",
                       claim->claim, test->text);
    }
}

static bool has_empty_list(const struct deny_rule *rule)
{
    for (size_t i = 0; i < rule->claims.count; i++)
        if (((const struct rule *)rule->claims.at[i])->tests.count == 0)
            return true;
    return (rule->names_members && !rule->users.count && !rule->groups.count) ||
           (rule->names_tokens && !rule->tokens.count);
}

static void check_rule(const struct config *config, const struct deny_rule *rule, struct list *warnings)
{
    for (size_t i = 0; i < rule->users.count; i++) {
        check_user(config, rule, rule->users.at[i], warnings);
        check_literal(rule, rule->users.at[i], warnings);
    }
    if (rule->groups.count)
        check_groups(config_source(config, rule->from), rule, warnings);
    for (size_t i = 0; i < rule->groups.count; i++)
        check_literal(rule, rule->groups.at[i], warnings);
    for (size_t i = 0; i < rule->claims.count; i++)
        check_claim(config_source(config, rule->from), rule, rule->claims.at[i], warnings);
    if (has_empty_list(rule))
        check_warn(warnings, rule->node, "this deny rule can never match, since one of its lists is empty");
    if (rule->issued_before && rule->issued_before_seconds > clock_wall_ms() / 1000 + 1)
        check_warn(warnings, rule->node, "issuedBefore is in the future, so new tokens are denied too until then");
}

void check_deny(const struct config *config, struct list *warnings)
{
    for (size_t i = 0; i < config->deny.count; i++)
        check_rule(config, config->deny.at[i], warnings);
}
