/* Turns a tree into C structures. */
#include "common/util/yaml_schema.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "common/util/file.h"
#include "common/util/text.h"

enum {
    MAX_SUGGESTED = 30
};

/* Whether `a` could be a typo for `b`: they differ only in case, and in at most two adjacent characters. */
static bool is_close(const char *a, const char *b)
{
    size_t a_size = strlen(a), b_size = strlen(b), same = 0;

    for (; a_size && b_size && strncasecmp(a, b, 1) == 0; a++, b++, a_size--, b_size--)
        same++;
    for (; a_size && b_size && strncasecmp(a + a_size - 1, b + b_size - 1, 1) == 0; a_size--, b_size--)
        same++;
    return a_size <= 2 && b_size <= 2 && same >= 2;
}

const char *schema_suggest(const char *wrong, const struct list *names, const char *lead)
{
    struct list shown = *names;

    FOR_EACH (const char *name, names)
        if (is_close(wrong, name))
            return xformat("did you mean \"%s\"?", name);
    if (names->count == 0)
        return xformat("%s none", lead);
    if (shown.count > MAX_SUGGESTED)
        shown.count = MAX_SUGGESTED;
    return xformat("%s %s", lead, list_join(&shown, ", "));
}

bool schema_expect(struct error *error, const char *key, const struct node *value, enum node_kind kind)
{
    static const char *const kinds[] = {
        [NODE_NULL] = "empty", [NODE_TEXT] = "a single value", [NODE_LIST] = "a list", [NODE_MAP] = "a map"};
    static const char *const fixes[] = {
        [NODE_TEXT] = "give one, in quotes if it has symbols",
        [NODE_LIST] = "write it as [a, b]",
        [NODE_MAP] = "write it as {key: value}",
    };

    if (value->kind == kind || (value->kind == NODE_NULL && kind != NODE_TEXT))
        return true;
    return TREE_FAIL(error, value, "%s must be %s, not %s; %s", key, kinds[kind], kinds[value->kind], fixes[kind]);
}

static bool is_proxy(const char *text)
{
    static const char *const schemes[] = {"http://", "https://", "socks5://", "socks5h://"};

    for (size_t i = 0; i < COUNT(schemes); i++) {
        const char *host = text_after(text, schemes[i]);

        /* An "@" after the host means that a "/" in the password has made the rest of it a path. */
        if (host)
            return text_is_word(host) && !strchr(host + strcspn(host, "/?#"), '@');
    }
    return false;
}

/* No message here quotes the value: in a kubeconfig or a proxy URL it may be a credential. */
static bool read_text(struct error *error, const struct field *field, const struct node *value, const char **out)
{
    const char *text = value->text, *key = field->key;
    struct bytes decoded;

    *out = text;
    if (field->type == FIELD_ANY_TEXT)
        return true;
    if (field->type == FIELD_BASE64) {
        *out = NULL;
        if (base64_decode(text, strlen(text), &decoded))
            *out = file_clean_text(decoded);
        if (!*out)
            return TREE_FAIL(error, value, "%s is not base64 of PEM text; encode the file with: base64 -w0", key);
        return true;
    }
    if (!*text)
        return TREE_FAIL(error, value, "%s is empty; give it a value or remove it", key);
    if (text_has_control(text))
        return TREE_FAIL(error, value, "%s holds a line break or another control character; remove it", key);
    if (field->type == FIELD_NAME && strpbrk(text, " ,"))
        return TREE_FAIL(error, value, "%s holds a space or a comma; choose a name without them", key);
    if (field->type == FIELD_URL && !text_is_https(text))
        return TREE_FAIL(error, value, "%s is not a plain https URL; write it as https://HOST/PATH", key);
    if (field->type == FIELD_PROXY && !is_proxy(text))
        return TREE_FAIL(
            error, value,
            "%s is not a proxy URL; start it with http://, https:// or socks5://, and percent-encode a password", key);
    if (field->type == FIELD_PATH)
        *out = file_beside(value->file, text);
    return true;
}

static bool is_surely_a_file_name(const char *path)
{
    static const char *const endings[] = {"/token", ".token", ".secret", ".key", ".pem", ".crt", ".txt"};

    for (size_t i = 0; i < COUNT(endings); i++)
        if (text_ends(path, endings[i]))
            return true;
    return false;
}

const char *schema_read_secret_file(struct error *error, file_opener *opener, const struct node *map, const char *key,
                                    const char *path)
{
    const char *text = file_read_text(error, opener, path);
    struct stat status;

    if (text || is_surely_a_file_name(path) || lstat(path, &status) == 0)
        return text;
    tree_fail(error, tree_place(map, key),
              "cannot open the file that %s names: %s; give the file's path, not its content", key, strerror(errno));
    return NULL;
}

/* Kubernetes reads YAML 1.1, where all of these are booleans. */
static const char *canonical_bool(const char *text)
{
    static const char *const spellings[] = {"false", "true", "no", "yes", "off", "on"};

    for (size_t i = 0; i < COUNT(spellings); i++)
        if (strcasecmp(text, spellings[i]) == 0)
            return spellings[i % 2];
    return NULL;
}

static bool read_bool(struct error *error, const char *key, const struct node *value, bool *out)
{
    const char *text = canonical_bool(value->text);

    *out = text_is(text, "true");
    if (text)
        return true;
    return TREE_FAIL(error, value, "%s must be true or false", key);
}

/* 0 for an unknown unit. */
static int64_t seconds_in(const char *unit)
{
    if (text_is(unit, "s"))
        return 1;
    if (text_is(unit, "m"))
        return 60;
    if (text_is(unit, "h"))
        return 3600;
    return 0;
}

static bool read_duration(struct error *error, const char *key, const struct node *value, int64_t *out)
{
    size_t digits = strspn(value->text, DIGITS);
    int64_t scale = seconds_in(value->text + digits);

    if (digits == 0 || digits > 9 || scale == 0)
        return TREE_FAIL(error, value, "%s must be a duration; write up to nine digits and s, m or h, as in 30s", key);
    *out = strtol(value->text, NULL, 10) * scale;
    return true;
}

static bool read_choice(struct error *error, const struct field *field, const struct node *value, int *out)
{
    struct list choices = {0};

    for (int i = 0; field->choices[i]; i++) {
        if (text_is(field->choices[i], value->text) || text_is(field->choices[i], canonical_bool(value->text))) {
            *out = i;
            return true;
        }
        list_add(&choices, field->choices[i]);
    }
    return TREE_FAIL(error, value, "%s cannot have this value; use %s", field->key, list_join(&choices, " or "));
}

static bool read_member(struct error *error, const struct field *field, const struct node *value, struct list *out)
{
    const struct field text_field = {.key = field->key,
                                     .type = field->type == FIELD_TEXTS ? FIELD_TEXT : FIELD_ANY_TEXT};
    const char *text = NULL;

    if (field->type == FIELD_OBJECTS) {
        const void *object = schema_read(error, field->schema, value);

        list_add(out, object);
        return object != NULL;
    }
    if (value->kind != NODE_TEXT)
        return TREE_FAIL(error, value, "each member of %s must be a single value, in quotes if it has symbols",
                         field->key);
    if (!read_text(error, &text_field, value, &text))
        return false;
    list_add(out, text);
    return true;
}

static bool read_list(struct error *error, const struct field *field, const struct node *value, struct list *out)
{
    if ((field->flags & OR_ONE) && value->kind == NODE_TEXT)
        return read_member(error, field, value, out);
    if (!schema_expect(error, field->key, value, NODE_LIST))
        return false;
    if ((field->flags & NOT_EMPTY) && !value->first)
        return TREE_FAIL(error, value, "%s is empty; list at least one", field->key);
    for (const struct node_entry *entry = value->first; entry; entry = entry->next)
        if (!read_member(error, field, entry->value, out))
            return false;
    return true;
}

bool schema_read_value(struct error *error, const struct field *field, const struct node *value, void *out)
{
    const char *key = field->key;

    switch (field->type) {
    case FIELD_CUSTOM:
        return field->read(error, key, value, out);
    case FIELD_OBJECT:
        *(const void **)out = schema_read(error, field->schema, value);
        return *(const void **)out != NULL;
    case FIELD_TEXTS:
    case FIELD_ANY_TEXTS:
    case FIELD_OBJECTS:
        return read_list(error, field, value, out);
    case FIELD_BOOL:
        return schema_expect(error, key, value, NODE_TEXT) && read_bool(error, key, value, out);
    case FIELD_DURATION:
        return schema_expect(error, key, value, NODE_TEXT) && read_duration(error, key, value, out);
    case FIELD_CHOICE:
        return schema_expect(error, key, value, NODE_TEXT) && read_choice(error, field, value, out);
    default:
        return schema_expect(error, key, value, NODE_TEXT) && read_text(error, field, value, out);
    }
}

const struct field *schema_field(const struct schema *schema, const char *key)
{
    const struct field *const tables[] = {schema->fields, schema->more_fields};

    for (size_t i = 0; i < COUNT(tables); i++)
        for (const struct field *field = tables[i]; field && field->key; field++)
            if (text_is(field->key, key))
                return field;
    return NULL;
}

static bool check_key(struct error *error, const struct schema *schema, const struct node *key)
{
    struct list known = {0};

    if (schema_field(schema, key->text))
        return true;
    for (const struct field *field = schema->fields; field->key; field++)
        list_add(&known, field->key);
    for (const struct field *field = schema->more_fields; field && field->key; field++)
        list_add(&known, field->key);

    /* Without the space after its colon, "key:value" is all one key, and the value may be a secret. */
    const char *name = text_slice(key->text, strcspn(key->text, ":= "));
    if (!text_is(name, key->text))
        return TREE_FAIL(error, key,
                         "unknown key \"%s...\" in %s; write it as \"key: value\", with a space after the colon", name,
                         schema->what);
    return TREE_FAIL(error, key, "unknown key \"%s\" in %s; %s", name, schema->what,
                     schema_suggest(name, &known, "its keys are"));
}

static bool read_field(struct error *error, const struct schema *schema, const struct field *field,
                       const struct node *map, char *object)
{
    const struct node *value = tree_get(map, field->key);

    if (value && schema->foreign && (value->kind == NODE_NULL || text_is(value->text, "")))
        value = NULL;
    if (!value && (field->flags & REQUIRED))
        return TREE_FAIL(error, map, "%s needs the key \"%s\"; add it", schema->what, field->key);
    if (!value && field->fallback) {
        enum node_kind kind = field->type == FIELD_OBJECT ? NODE_MAP : NODE_TEXT;

        value = XCOPY((struct node){.kind = kind, .line = map->line, .file = map->file, .text = field->fallback});
    }
    if (!value)
        return true;
    return schema_read_value(error, field, value, object + field->offset);
}

bool schema_check_keys(struct error *error, const struct schema *schema, const struct node *node)
{
    if (node->kind != NODE_MAP)
        return TREE_FAIL(error, node, "%s must be a map; write it as {key: value}, or {} for none", schema->what);
    if (schema->foreign)
        return true;
    for (const struct node_entry *entry = node->first; entry; entry = entry->next)
        if (!check_key(error, schema, entry->key))
            return false;
    return true;
}

void *schema_read(struct error *error, const struct schema *schema, const struct node *node)
{
    if (!schema_check_keys(error, schema, node))
        return NULL;

    void *object = xalloc(schema->size);
    *(const struct node **)object = node;
    for (const struct field *field = schema->fields; field->key; field++)
        if (!read_field(error, schema, field, node, object))
            return NULL;
    for (const struct field *field = schema->more_fields; field && field->key; field++)
        if (!read_field(error, schema, field, node, object))
            return NULL;
    if (schema->finish && !schema->finish(error, object))
        return NULL;
    return object;
}
