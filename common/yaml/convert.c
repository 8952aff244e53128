#include "common/yaml/convert.h"

#include "common/base/text.h"

/* A scalar without quotes that JSON would read as a number or a boolean is one. */
static json_t *convert_scalar(struct job *job, const struct node *node)
{
    if (node->kind == NODE_NULL)
        return json_null();
    if (node->plain && text_only(node->text, LOWER DIGITS "+-.")) {
        struct bytes wrapped = bytes_of(job_format(job, "{\"v\":%s}", node->text));
        json_t *value = json_object_get(json_read_object(job, wrapped, REASON_CONFIG, "a value"), "v");

        if (value)
            return value;
    }
    return json_keep(job, json_string(node->text));
}

json_t *tree_to_json(struct job *job, const struct node *node)
{
    if (node->text)
        return convert_scalar(job, node);

    json_t *out = json_keep(job, node->kind == NODE_MAP ? json_object() : json_array());
    for (const struct entry *entry = node->first; entry && !job->starved; entry = entry->next) {
        json_t *value = tree_to_json(job, entry->value);

        if ((entry->key ? json_object_set(out, entry->key->text, value) : json_array_append(out, value)) != 0)
            job_starve(job);
    }
    return job->starved ? NULL : out;
}
