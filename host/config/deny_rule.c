/* One entry of `deny`. policy/deny.h applies it. */
#include "common/util/date.h"
#include "host/config/schema.h"

static bool check_tokens(struct error *error, const struct deny_rule *rule)
{
    const struct entry *entry = rule->names_tokens ? tree_get(rule->node, "tokens")->first : NULL;

    for (; entry; entry = entry->next)
        if (strlen(entry->value->text) != TOKEN_ID_DIGITS || !text_only(entry->value->text, DIGITS "abcdefABCDEF"))
            return TREE_FAIL(error, entry->value,
                             "tokens takes ids of %d hex digits; copy \"token\" from the audit line, or from explain "
                             "--json",
                             TOKEN_ID_DIGITS);
    return true;
}

static bool finish_date(struct error *error, struct deny_rule *rule)
{
    const char *fraction = strchr(rule->issued_before, '.');

    if (!date_parse(rule->issued_before, &rule->issued_before_seconds))
        return TREE_FAIL(error, tree_place(rule->node, "issuedBefore"),
                         "issuedBefore is not a date with a time and a zone; write it as 2030-01-31T14:00:00Z");
    /* A token from the start of that second is older. */
    if (fraction && strspn(fraction + 1, "0") < strspn(fraction + 1, DIGITS))
        rule->issued_before_seconds++;
    return true;
}

static bool finish_deny_rule(struct error *error, void *object)
{
    struct deny_rule *rule = object;
    const struct node *node = rule->node;
    const char *needs_from = tree_get(node, "claims") ? "claims" : tree_get(node, "groups") ? "groups" : NULL;

    rule->names_members = tree_get(node, "users") || tree_get(node, "groups");
    rule->names_tokens = tree_get(node, "tokens");
    if (tree_get(node, "claims") && rule->claims.count == 0)
        return TREE_FAIL(error, tree_place(node, "claims"), "claims is empty; add a rule, or remove the key");
    if (!rule->names_members && !rule->names_tokens && !rule->claims.count && !rule->issued_before)
        return TREE_FAIL(error, node,
                         "a deny rule needs a condition; add users, groups, claims, tokens or issuedBefore");
    if (needs_from && !rule->from)
        return TREE_FAIL(error, tree_place(node, needs_from),
                         "a deny rule with %s needs from, or it would deny every other source's tokens for lack of "
                         "the claim; add from: SOURCE",
                         needs_from);
    return check_tokens(error, rule) && (!rule->issued_before || finish_date(error, rule));
}

#define DENY(member) .offset = offsetof(struct deny_rule, member)

static const struct field fields[] = {
    {"from", FIELD_TEXT, DENY(from)},
    {"users", FIELD_TEXTS, DENY(users)},
    {"groups", FIELD_TEXTS, DENY(groups)},
    {"claims", FIELD_CUSTOM, DENY(claims), .read = read_rules},
    {"tokens", FIELD_TEXTS, DENY(tokens)},
    {"issuedBefore", FIELD_TEXT, DENY(issued_before)},
    {0},
};

const struct schema deny_rule_schema = {"a deny rule", sizeof(struct deny_rule), fields, .finish = finish_deny_rule};
