#include "host/config/merge.h"

#include "common/nolibs/bounds.h"
#include "host/config/schema.h"

/* A list or a map that several files add to. */
struct collection {
    struct node node;
    struct entry **end;
    struct map *keys;
};

struct merger {
    struct error *error;
    struct collection *root;
    struct map *sections; /* from a top-level key to its struct collection */
};

static struct collection *collection_new(enum node_kind kind, const struct node *place)
{
    struct collection *made = XCOPY((struct collection){{kind, place->line, place->file}, .keys = map_new()});

    made->end = &made->node.first;
    return made;
}

static bool collect(struct error *error, struct collection *into, const char *what, struct entry entry)
{
    const struct node *earlier = entry.key ? map_get(into->keys, entry.key->text) : NULL;

    if (earlier)
        return TREE_FAIL(error, entry.key, "the %s \"%s\" is defined twice, also at %s; keep one", what,
                         entry.key->text, tree_where(earlier));
    if (entry.key)
        map_put(into->keys, entry.key->text, entry.key);
    *into->end = XCOPY((struct entry){entry.key, entry.value});
    into->end = &(*into->end)->next;
    into->node.count++;
    return true;
}

static bool add_section(struct merger *merger, const struct entry *entry, enum node_kind kind)
{
    const char *key = entry->key->text;
    struct collection *section = (struct collection *)map_get(merger->sections, key);

    if (!schema_expect(merger->error, key, entry->value, kind))
        return false;
    if (!section) {
        section = collection_new(kind, entry->value);
        map_put(merger->sections, key, section);
        collect(merger->error, merger->root, key, (struct entry){entry->key, &section->node});
    }
    for (const struct entry *member = entry->value->first; member; member = member->next)
        if (!collect(merger->error, section, text_is(key, "roles") ? "role" : "setting", *member))
            return false;
    return true;
}

static bool add_entry(struct merger *merger, const struct entry *entry, bool is_drop_in)
{
    const struct field *field = schema_field(&config_schema, entry->key->text);
    int version;

    if (is_drop_in && text_is(field->key, "version"))
        return schema_read_value(merger->error, field, entry->value, &version);
    if (field->type == FIELD_OBJECTS)
        return add_section(merger, entry, NODE_LIST);
    if (field->type == FIELD_OBJECT || field->type == FIELD_CUSTOM)
        return add_section(merger, entry, NODE_MAP);
    return collect(merger->error, merger->root, "setting", *entry);
}

static bool add_file(struct merger *merger, const struct node *root, bool is_drop_in)
{
    if (!schema_check_keys(merger->error, &config_schema, root))
        return false;
    merger->root->node.weight += root->weight;
    if (merger->root->node.weight > MAX_YAML_VALUES)
        return TREE_FAIL(merger->error, root, "with this drop-in, the config has more than the limit of %d values",
                         MAX_YAML_VALUES);
    for (const struct entry *entry = root->first; entry; entry = entry->next)
        if (!add_entry(merger, entry, is_drop_in))
            return false;
    return true;
}

/* A ban may be commented out. But a file with nothing at all is what a failed write leaves. */
static const struct node *parse_drop_in(struct error *error, const struct config_file *file)
{
    if (!text_is(file_clean_text(file->content), ""))
        return tree_parse_or_empty(error, file->path, file->content);
    error_set(error, REASON_CONFIG, "%s:1: the file is empty, so its rules may have been lost", file->path);
    error_advise(error, "write it again, remove it, or put a comment in it");
    return NULL;
}

const struct node *merge_files(struct error *error, const struct list *files)
{
    const struct config_file *first = files->at[0];
    const struct node *root = tree_parse(error, first->path, first->content);

    if (!root || files->count == 1)
        return root;

    struct merger merger = {error, collection_new(NODE_MAP, root), map_new()};
    if (!add_file(&merger, root, false))
        return NULL;
    for (size_t i = 1; i < files->count; i++) {
        const struct node *drop_in = parse_drop_in(error, files->at[i]);

        if (!drop_in || !add_file(&merger, drop_in, true))
            return NULL;
    }
    return &merger.root->node;
}
