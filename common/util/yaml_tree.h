/* A YAML or JSON file as a tree that remembers its lines. Aliases and `<<` merges are already resolved. */
#ifndef COMMON_UTIL_YAML_TREE_H
#define COMMON_UTIL_YAML_TREE_H

#include "common/util/file.h"
#include "common/util/json.h"

enum node_kind {
    NODE_NULL,
    NODE_TEXT, /* any other scalar: the reader decides what it means */
    NODE_LIST,
    NODE_MAP,
};

struct node {
    enum node_kind kind;
    unsigned line;
    const char *file;
    const char *text;         /* of a scalar; else NULL */
    struct node_entry *first; /* of a list or a map, in the file's order */
    unsigned count;           /* of entries */
    unsigned weight;          /* of this node with its aliases expanded: see MAX_YAML_VALUES */
    unsigned height;          /* of its deepest branch, also with aliases expanded */
    bool plain;               /* a scalar without quotes */
};

struct node_entry {
    const struct node *key; /* a scalar; NULL in a list */
    const struct node *value;
    struct node_entry *next;
};

/* One document. Errors, repeated keys among them, are `config` failures that start with "FILE:LINE: ". */
const struct node *tree_parse(struct error *error, const char *file, struct bytes content);

/* The same, but a file without a document is an empty map. */
const struct node *tree_parse_or_empty(struct error *error, const char *file, struct bytes content);

/* The same for one or more documents, which become the members of a list. */
const struct node *tree_parse_documents(struct error *error, const char *file, struct bytes content);

/* tree_parse() of a file that file_read() accepts. */
const struct node *tree_read(struct error *error, file_opener *opener, const char *path);

/* The value of a key, or NULL. `map` may be NULL or of another kind. */
const struct node *tree_get(const struct node *map, const char *key);

/* The text of a key's value if that is NODE_TEXT, else NULL. */
const char *tree_text(const struct node *map, const char *key);

/* For the place of an error: the key if the map has it, else the map. */
const struct node *tree_place(const struct node *map, const char *key);

/* "FILE:LINE" */
const char *tree_where(const struct node *node);

/* A `config` failure at a node. Whatever looks like a secret in the message is hidden. */
void tree_fail(struct error *error, const struct node *node, const char *format, ...) PRINTF_LIKE(3, 4);
#define TREE_FAIL(...) (tree_fail(__VA_ARGS__), false)

/* The node as JSON, for passing on to another program. */
json_t *tree_to_json(const struct node *node);

#endif
