#include "host/config/rule.h"

#include <string.h>

#include "common/util/text.h"

bool rule_check_name(struct error *error, const struct node *place, const char *name)
{
    if (!*name)
        return TREE_FAIL(error, place, "a claim's name is empty; give one");
    if (*name != '/')
        return true;
    for (const char *tilde = strchr(name, '~'); tilde; tilde = strchr(tilde + 1, '~'))
        if (tilde[1] != '0' && tilde[1] != '1')
            return TREE_FAIL(error, place, "\"%s\" is not a JSON Pointer; write \"~\" as ~0 and \"/\" as ~1", name);
    return true;
}

bool rule_names_email(const char *name)
{
    return name && (text_is(name, "email") || text_is(name, "/email") || text_after(name, "/email/"));
}

static bool read_test(struct error *error, struct rule *rule, const struct node *node)
{
    struct rule_test *test = xalloc(sizeof(*test));

    if (node->kind == NODE_TEXT)
        *test = (struct rule_test){RULE_VALUE, node->text};
    else if (node->count == 1 && tree_text(node, "glob"))
        *test = (struct rule_test){RULE_GLOB, tree_text(node, "glob")};
    else if (node->count == 1 && tree_text(node, "contains"))
        *test = (struct rule_test){RULE_CONTAINS, tree_text(node, "contains")};
    else
        return TREE_FAIL(error, node,
                         "the rule for the claim \"%s\" has %s; write a value, [a, b], {glob: \"a*\"} or {contains: "
                         "a}, and name a nested claim as /outer/inner",
                         rule->claim,
                         node->kind == NODE_MAP && node->count == 1
                             ? xformat("an unknown or empty key \"%s\"", node->first->key->text)
                             : "the wrong form");
    list_add(&rule->tests, test);
    return true;
}

const void *rule_read(struct error *error, const struct entry *entry)
{
    const struct entry only = {.value = entry->value};
    struct rule *rule = xalloc(sizeof(*rule));

    if (!rule_check_name(error, entry->key, entry->key->text))
        return NULL;
    rule->claim = entry->key->text;
    for (const struct entry *test = entry->value->kind == NODE_LIST ? entry->value->first : &only; test;
         test = test->next)
        if (!read_test(error, rule, test->value))
            return NULL;
    return rule;
}

const char *rule_show(const struct rule *rule)
{
    static const char *const prefixes[] = {
        [RULE_VALUE] = "", [RULE_GLOB] = "a match of ", [RULE_CONTAINS] = "a list with "};
    struct list texts = {0};

    for (size_t i = 0; i < rule->tests.count; i++) {
        const struct rule_test *test = rule->tests.at[i];

        list_add(&texts, xformat("%s\"%s\"", prefixes[test->kind], test->text));
    }
    return texts.count ? list_join(&texts, " or ") : "a member of an empty list";
}
