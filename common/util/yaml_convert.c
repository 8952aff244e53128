#include "common/util/yaml_convert.h"

/* A scalar without quotes becomes a number or a boolean if JSON would read it as one. */
static json_t *convert_scalar(const struct node *node)
{
    bool may_be_literal = node->plain && text_only(node->text, LOWER DIGITS "+-.");
    json_t *literal = may_be_literal ? json_loads(node->text, JSON_DECODE_ANY, NULL) : NULL;

    if (node->kind == NODE_NULL)
        return json_null();
    return literal ? literal : json_string(node->text);
}

json_t *tree_to_json(const struct node *node)
{
    if (node->text)
        return convert_scalar(node);

    json_t *out = node->kind == NODE_MAP ? json_object() : json_array();
    for (const struct entry *entry = node->first; entry; entry = entry->next) {
        if (entry->key)
            json_object_set_new(out, entry->key->text, tree_to_json(entry->value));
        else
            json_array_append_new(out, tree_to_json(entry->value));
    }
    return out;
}
