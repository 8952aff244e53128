/* A YAML or JSON file as a tree that remembers its lines. */
#include "common/util/yaml_tree.h"

#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "common/nolibs/bounds.h"
#include "common/util/file.h"
#include "common/util/secret.h"
#include "common/util/text.h"

enum {
    BYTES_PER_VALUE = 64, /* a long scalar weighs more, so that aliases to it are bounded too */
    SMALL_MAP = 16,
};

struct yaml_reader {
    struct error *error;
    const char *file;
    struct bytes content;
    yaml_parser_t parser;
    yaml_event_t event; /* the current one */
    struct map *anchors;
    size_t weight; /* of all that was read */
};

/* A map that is being read. Its keys are indexed once there are too many to scan. */
struct open_map {
    struct node *node;
    struct node_entry **end;
    struct map *index;
};

const char *tree_where(const struct node *node)
{
    return xformat("%s:%u", node->file, node->line);
}

void tree_fail(struct error *error, const struct node *node, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    const char *text = xvformat(format, args);
    va_end(args);
    error_set(error, REASON_CONFIG, "%s: %s", tree_where(node), secret_hide(text));
}

static bool fail_at(struct yaml_reader *reader, size_t line, const char *text)
{
    return FAIL(reader->error, REASON_CONFIG, "%s:%zu: %s", reader->file, line + 1, text);
}

static bool fail_here(struct yaml_reader *reader, const char *text)
{
    return fail_at(reader, reader->event.start_mark.line, text);
}

static bool syntax_error(struct yaml_reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    size_t line = parser->problem_mark.line;

    if (!parser->problem)
        out_of_memory();
    if (parser->error == YAML_READER_ERROR) { /* this error has an offset but no line */
        for (size_t i = 0; i < parser->problem_offset && i < reader->content.size; i++)
            line += reader->content.data[i] == '\n';
        return fail_at(reader, line, xformat("%s; save the file as UTF-8 text", parser->problem));
    }

    const char *context = "";
    const char *fix =
        "indent with plain spaces, not tabs, and quote values that start with a symbol or hold \": \" or braces";
    if (parser->context)
        context = xformat(" %s from line %zu", parser->context, parser->context_mark.line + 1);
    if (strstr(parser->problem, "Unicode"))
        fix = "write the character itself, not a pair of \\u escapes";
    return fail_at(reader, line, xformat("not valid YAML: %s%s; %s", parser->problem, context, fix));
}

static bool advance(struct yaml_reader *reader)
{
    yaml_event_delete(&reader->event);
    if (!yaml_parser_parse(&reader->parser, &reader->event) || reader->event.type == YAML_NO_EVENT)
        return syntax_error(reader);
    return true;
}

static bool add_weight(struct yaml_reader *reader, size_t weight)
{
    reader->weight += weight;
    if (reader->weight <= MAX_YAML_VALUES)
        return true;
    return fail_here(reader, xformat("more than the limit of %d values, with aliases expanded", MAX_YAML_VALUES));
}

/* `!admin` unquoted is a tag on an empty value. Reading it as that value would be a silent mistake. */
static bool check_tag(struct yaml_reader *reader, const yaml_char_t *tag)
{
    static const void *known[] = {YAML_STR_TAG, YAML_INT_TAG, YAML_BOOL_TAG, YAML_SEQ_TAG, YAML_MAP_TAG};

    if (!tag || list_has(&(struct list){.at = known, .count = COUNT(known)}, (const char *)tag))
        return true;
    return fail_here(reader, "YAML tags are not supported; put quotes around a value that starts with \"!\"");
}

static bool read_scalar(struct yaml_reader *reader, struct node *node)
{
    static const void *nulls[] = {"", "~", "null", "Null", "NULL"};
    const char *text = (const char *)reader->event.data.scalar.value;
    size_t size = reader->event.data.scalar.length;

    if (strlen(text) != size)
        return fail_here(reader, "a value holds a NUL character; remove it");

    node->plain = reader->event.data.scalar.plain_implicit;

    bool null = node->plain && list_has(&(struct list){.at = nulls, .count = COUNT(nulls)}, text);
    node->kind = null ? NODE_NULL : NODE_TEXT;
    node->text = text_slice(text, size);
    return add_weight(reader, size / BYTES_PER_VALUE);
}

static void append(struct node *node, struct node_entry ***end, const struct node *key, const struct node *value)
{
    struct node_entry *entry = xalloc(sizeof(*entry));

    *entry = (struct node_entry){.key = key, .value = value, .next = NULL};
    **end = entry;
    *end = &entry->next;
    node->count++;
    if (node->height <= value->height)
        node->height = value->height + 1;
}

static const struct node_entry *find_entry(const struct node *map, const char *key)
{
    if (map && map->kind == NODE_MAP)
        for (const struct node_entry *entry = map->first; entry; entry = entry->next)
            if (strcmp(entry->key->text, key) == 0)
                return entry;
    return NULL;
}

static const struct node *find_key(const struct open_map *map, const char *key)
{
    if (map->index)
        return map_get(map->index, key);

    const struct node_entry *entry = find_entry(map->node, key);
    return entry ? entry->key : NULL;
}

static void put(struct open_map *map, const struct node *key, const struct node *value)
{
    append(map->node, &map->end, key, value);
    if (map->index)
        map_put(map->index, key->text, key);
    if (map->node->count != SMALL_MAP)
        return;
    map->index = map_new();
    for (const struct node_entry *entry = map->node->first; entry; entry = entry->next)
        map_put(map->index, entry->key->text, entry->key);
}

/* `<<: *a` or `<<: [*a, *b]`. The map's own keys win, then the earlier source's. */
static bool merge(struct error *error, struct open_map *map, const struct node *from)
{
    const struct node_entry only = {.value = from};
    const struct node_entry *first = from->kind == NODE_LIST ? from->first : &only;

    for (const struct node_entry *source = first; source; source = source->next) {
        if (source->value->kind != NODE_MAP)
            return TREE_FAIL(error, from, "only a map can be merged with \"<<\"");
        for (const struct node_entry *entry = source->value->first; entry; entry = entry->next)
            if (!find_key(map, entry->key->text))
                put(map, entry->key, entry->value);
    }
    return true;
}

static const struct node *read_node(struct yaml_reader *reader, unsigned depth);

static bool read_map(struct yaml_reader *reader, struct node *node, unsigned depth)
{
    struct open_map map = {.node = node, .end = &node->first, .index = NULL};
    struct error *error = reader->error;
    const struct node *merged = NULL;

    node->kind = NODE_MAP;
    while (advance(reader)) {
        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return !merged || merge(error, &map, merged);

        const struct node *key = read_node(reader, depth);
        if (!key || !advance(reader))
            return false;

        const struct node *value = read_node(reader, depth);
        if (!value)
            return false;
        if (!key->text)
            return TREE_FAIL(error, key, "a key must be text; put quotes around one that starts with \"{\" or \"[\"");

        bool merging = text_is(key->text, "<<");
        const struct node *duplicate = merging ? merged : find_key(&map, key->text);
        if (duplicate)
            return TREE_FAIL(error, key, "repeated key \"%s\", first on line %u; keep one", key->text, duplicate->line);
        if (merging)
            merged = value;
        else
            put(&map, key, value);
    }
    return false;
}

static bool read_list(struct yaml_reader *reader, struct node *node, unsigned depth)
{
    struct node_entry **end = &node->first;

    node->kind = NODE_LIST;
    while (advance(reader)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return true;

        const struct node *value = read_node(reader, depth);
        if (!value)
            return false;
        append(node, &end, NULL, value);
    }
    return false;
}

static bool check_depth(struct yaml_reader *reader, unsigned depth)
{
    if (depth <= MAX_NESTING)
        return true;
    return fail_here(reader, xformat("the YAML nests deeper than the limit of %d levels", MAX_NESTING));
}

static const struct node *read_alias(struct yaml_reader *reader, unsigned depth)
{
    const struct node *node = map_get(reader->anchors, (const char *)reader->event.data.alias.anchor);

    if (!node) {
        /* The alias's name is not shown, because it may be a password that starts with "*". */
        fail_here(reader, "an alias has no anchor before it; put quotes around a value that starts with \"*\"");
        return NULL;
    }
    if (!add_weight(reader, node->weight) || !check_depth(reader, depth + node->height))
        return NULL;
    return node;
}

static bool read_content(struct yaml_reader *reader, struct node *node, unsigned depth)
{
    if (reader->event.type == YAML_SCALAR_EVENT)
        return read_scalar(reader, node);
    if (reader->event.type == YAML_MAPPING_START_EVENT)
        return read_map(reader, node, depth);
    return read_list(reader, node, depth);
}

/* Reads the node that starts at the current event, and stops at its last event. */
static const struct node *read_node(struct yaml_reader *reader, unsigned depth)
{
    const yaml_event_t *event = &reader->event;
    size_t weight_before = reader->weight;

    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, depth);

    const yaml_char_t *tag, *anchor;
    unsigned height = 1;
    if (event->type == YAML_SCALAR_EVENT) {
        tag = event->data.scalar.tag;
        anchor = event->data.scalar.anchor;
        height = 0;
    } else if (event->type == YAML_MAPPING_START_EVENT) {
        tag = event->data.mapping_start.tag;
        anchor = event->data.mapping_start.anchor;
    } else {
        tag = event->data.sequence_start.tag;
        anchor = event->data.sequence_start.anchor;
    }
    if (!check_tag(reader, tag) || !add_weight(reader, 1) || !check_depth(reader, depth + height))
        return NULL;

    const char *name = NULL;
    if (anchor)
        name = xformat("%s", (const char *)anchor); /* a copy, because the next event frees the anchor */

    struct node *node = xalloc(sizeof(*node));
    node->file = reader->file;
    node->height = height;
    node->line = (unsigned)event->start_mark.line + 1;
    if (!read_content(reader, node, depth + 1))
        return NULL;
    node->weight = (unsigned)(reader->weight - weight_before);

    /* Only a finished node gets its name, so that no alias can make a cycle. */
    if (name)
        map_put(reader->anchors, name, node);
    return node;
}

/* Empty documents, as a stray `---` makes, do not count. */
static const struct node *read_stream(struct yaml_reader *reader)
{
    struct node *documents = XCOPY((struct node){.kind = NODE_LIST, .file = reader->file, .line = 1});
    struct node_entry **end = &documents->first;

    while (advance(reader)) {
        if (reader->event.type == YAML_STREAM_END_EVENT) {
            documents->weight = (unsigned)reader->weight;
            return documents;
        }
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        if (!advance(reader))
            return NULL;

        const struct node *node = read_node(reader, 0);
        if (!node)
            return NULL;
        if (node->kind != NODE_NULL)
            append(documents, &end, NULL, node);
    }
    return NULL;
}

static const struct node *parse_stream(struct error *error, const char *file, struct bytes content)
{
    struct yaml_reader reader = {.error = error, .file = file, .content = content, .anchors = map_new()};

    if (!yaml_parser_initialize(&reader.parser))
        out_of_memory();
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)content.data, content.size);

    const struct node *documents = read_stream(&reader);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return documents;
}

const struct node *tree_parse_documents(struct error *error, const char *file, struct bytes content)
{
    const struct node *documents = parse_stream(error, file, content);

    if (!documents || documents->first)
        return documents;
    tree_fail(error, documents, "the file is empty");
    return NULL;
}

static const struct node *only_document(struct error *error, const struct node *documents)
{
    if (!documents)
        return NULL;
    if (!documents->first)
        return XCOPY((struct node){.kind = NODE_MAP, .line = documents->line, .file = documents->file});
    if (documents->first->next) {
        tree_fail(error, documents->first->next->value, "a second YAML document starts here; keep one");
        return NULL;
    }
    return documents->first->value;
}

const struct node *tree_parse(struct error *error, const char *file, struct bytes content)
{
    return only_document(error, tree_parse_documents(error, file, content));
}

const struct node *tree_parse_or_empty(struct error *error, const char *file, struct bytes content)
{
    return only_document(error, parse_stream(error, file, content));
}

const struct node *tree_read(struct error *error, file_opener *opener, const char *path)
{
    struct bytes content;

    if (!file_read(error, opener, path, MAX_YAML_BYTES, &content))
        return NULL;
    return tree_parse(error, path, content);
}

const struct node *tree_get(const struct node *map, const char *key)
{
    const struct node_entry *entry = find_entry(map, key);

    return entry ? entry->value : NULL;
}

const char *tree_text(const struct node *map, const char *key)
{
    const struct node *value = tree_get(map, key);

    return value && value->kind == NODE_TEXT ? value->text : NULL;
}

const struct node *tree_place(const struct node *map, const char *key)
{
    const struct node_entry *entry = find_entry(map, key);

    return entry ? entry->key : map;
}

/* A scalar without quotes becomes a number or a boolean if JSON would read it as one. */
static json_t *convert_scalar(const struct node *node)
{
    json_t *literal = NULL;

    if (node->kind == NODE_NULL)
        return json_null();
    if (node->plain && text_only(node->text, LOWER DIGITS "+-."))
        literal = json_loads(node->text, JSON_DECODE_ANY, NULL);
    return literal ? literal : json_string(node->text);
}

json_t *tree_to_json(const struct node *node)
{
    if (node->text)
        return convert_scalar(node);

    json_t *out = node->kind == NODE_MAP ? json_object() : json_array();
    for (const struct node_entry *entry = node->first; entry; entry = entry->next) {
        if (entry->key)
            json_object_set_new(out, entry->key->text, tree_to_json(entry->value));
        else
            json_array_append_new(out, tree_to_json(entry->value));
    }
    return out;
}
