/*
 * Turns a tree into C structures. A file format is a set of tables: a schema for each kind
 * of map, with a field for each key. Every structure starts with the `const struct node *` that it was read
 * from.
 */
#ifndef COMMON_UTIL_YAML_SCHEMA_H
#define COMMON_UTIL_YAML_SCHEMA_H

#include "common/util/list.h"
#include "common/util/yaml_tree.h"

enum field_type {
    FIELD_TEXT,      /* const char *: not empty, no control characters */
    FIELD_ANY_TEXT,  /* const char * */
    FIELD_NAME,      /* const char *: also without spaces or commas */
    FIELD_URL,       /* const char *: https */
    FIELD_PROXY,     /* const char *: an http, https or socks5 URL */
    FIELD_PATH,      /* const char *: relative to the file's directory */
    FIELD_BASE64,    /* const char *: the text that it encodes */
    FIELD_BOOL,      /* bool */
    FIELD_DURATION,  /* int64_t: seconds */
    FIELD_CHOICE,    /* int: an index into `choices` */
    FIELD_TEXTS,     /* struct list of FIELD_TEXT */
    FIELD_ANY_TEXTS, /* struct list of FIELD_ANY_TEXT */
    FIELD_OBJECT,    /* a pointer to a `schema` */
    FIELD_OBJECTS,   /* struct list of `schema` */
    FIELD_CUSTOM,    /* whatever `read` writes */
};

enum field_flag {
    REQUIRED = 1,
    NOT_EMPTY = 2, /* a list needs a member */
    OR_ONE = 4,    /* a list of one may be written without brackets */
};

struct field {
    const char *key; /* NULL ends a table */
    enum field_type type;
    unsigned offset;
    unsigned flags;
    const char *fallback;       /* read as if the file said this; for FIELD_OBJECT, any text means {} */
    const char *const *choices; /* ended by NULL */
    const struct schema *schema;
    bool (*read)(struct error *error, const char *key, const struct node *value, void *out);
};

struct schema {
    const char *what; /* for messages: "an issuer" */
    size_t size;
    const struct field *fields, *more_fields;
    bool foreign; /* another program's format: unknown keys are skipped, and null or "" is the same as no key */
    bool (*finish)(struct error *error, void *object); /* checks across keys; may be NULL */
};

/* A new structure, or NULL with a failure that names the file, the line and the fix. */
void *schema_read(struct error *error, const struct schema *schema, const struct node *node);

/* Its first step: fails unless the node is a map whose keys are all known. */
bool schema_check_keys(struct error *error, const struct schema *schema, const struct node *node);

/* The field for a key, or NULL. */
const struct field *schema_field(const struct schema *schema, const char *key);

/* Reads one value as a field would, for a FIELD_CUSTOM that holds others. */
bool schema_read_value(struct error *error, const struct field *field, const struct node *value, void *out);

/*
 * file_read_text() for the `path` under a `key` that names a credential's file. If there is no such file, the value may
 * be the credential itself. The message then gives the line, and not the value.
 */
const char *schema_read_secret_file(struct error *error, file_opener *opener, const struct node *map, const char *key,
                                    const char *path);

/* Fails unless the value of `key` is of this kind. An empty value passes for an empty list or map. */
bool schema_expect(struct error *error, const char *key, const struct node *value, enum node_kind kind);

/* `did you mean "x"?` if one of the names is close to `wrong`; otherwise all of them, after `lead`. */
const char *schema_suggest(const char *wrong, const struct list *names, const char *lead);

#endif
