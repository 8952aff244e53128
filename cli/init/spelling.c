#include "cli/init/spelling.h"

#include <string.h>

#include "cli/init/oidc.h"
#include "cli/init/shell_words.h"
#include "common/util/text.h"

static bool add_word(struct error *error, const char *flag, const struct node *value, struct list *words)
{
    struct word *word = xalloc(sizeof(*word));

    if (!schema_expect(error, flag, value, NODE_TEXT))
        return false;
    /* The kubelet expands $(NAME), and a template has ${NAME}. */
    *word = (struct word){*value, strstr(value->text, "$(") || strstr(value->text, "${") ? '$' : '\0'};
    word->node.text = xformat("%s=%s", flag, value->text);
    list_add(words, word);
    return true;
}

bool spelling_add(struct error *error, const struct node *place, const char *name, const struct node *value,
                  struct list *words)
{
    const char *flag = flags_named(name);

    if (!flag && strchr(name, '='))
        return TREE_FAIL(error, place, "an argument must be text; put quotes around one that ends in \":\"");
    if (!flag || !value)
        return TREE_FAIL(error, place, NOT_UNDERSTOOD);
    if (value->kind != NODE_LIST)
        return value->kind == NODE_NULL || add_word(error, flag, value, words);
    for (const struct entry *entry = value->first; entry; entry = entry->next)
        if (!add_word(error, flag, entry->value, words))
            return false;
    return true;
}

const char *spelling_pair_name(const struct node *node)
{
    const char *name = tree_text(node, "name"), *path = tree_text(node, "path");

    if (tree_get(node, "op") && path && strchr(path, '/'))
        name = strrchr(path, '/') + 1;
    if (!name || !flags_resembles(name))
        return NULL;
    if (tree_get(node, "value"))
        return name;

    /* A volume or a file is often named after the CA's flag. */
    const char *flag = flags_named(name);
    return flag && !text_is(flag, "--oidc-ca-file") ? name : NULL;
}

bool spelling_add_pair(struct error *error, const struct node *pair, struct list *words)
{
    const char *op = tree_text(pair, "op");

    if (op && !text_is(op, "add") && !text_is(op, "replace"))
        return TREE_FAIL(error, pair, NOT_UNDERSTOOD);
    return spelling_add(error, pair, spelling_pair_name(pair), tree_get(pair, "value"), words);
}

bool spelling_add_bare(struct error *error, const struct node *node, struct list *words)
{
    const char *equals = strchr(node->text, '=');
    struct node value = *node;

    if (!equals)
        return TREE_FAIL(error, node, NOT_UNDERSTOOD);
    value.kind = NODE_TEXT;
    value.text = equals + 1;
    return spelling_add(error, node, text_slice(node->text, (size_t)(equals - node->text)), &value, words);
}

bool spelling_is_bare(const char *text)
{
    return text && !strchr(text, '\n') && flags_resembles(text) && (strpbrk(text, "= ") || flags_named(text));
}
