/* JSON from strangers, on top of jansson. */
#include "common/util/json.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "common/nolibs/bounds.h"
#include "common/util/text.h"

static void leave_in_arena(void *memory)
{
    (void)memory;
}

/* jansson would otherwise read its seed later, from a file that the token reader cannot open. */
__attribute__((constructor)) static void start_jansson(void)
{
    json_set_alloc_funcs(xalloc, leave_in_arena);
    json_object_seed(0);
}

/* jansson refuses a whole document over one integer beyond 64 bits, even in a claim that nobody reads. */
static void replace_huge_integer(char *literal, size_t size)
{
    static const char huge[] = "1e19";
    size_t sign = *literal == '-';

    if (size < 19 || literal[sign] == '0' || sign + strspn(literal + sign, DIGITS) != size)
        return;
    errno = 0;
    (void)strtoll(literal, NULL, 10);
    if (errno == ERANGE) {
        memset(literal + sign, ' ', size - sign);
        memcpy(literal + sign, huge, sizeof(huge) - 1);
    }
}

/* The length of the string that starts at this quote, with both quotes. It may lack the closing quote. */
static size_t string_length(const char *text)
{
    size_t size = 1;

    while (text[size] && text[size] != '"') {
        if (text[size] == '\\' && text[size + 1])
            size++;
        size++;
    }
    if (text[size] == '"')
        size++;
    return size;
}

/* Replaces the huge integers before jansson reads the text. False if the text nests too deeply. */
static bool prepare(char *text)
{
    int depth = 0;

    for (size_t size; *text; text += size) {
        size = strcspn(text, "\"[]{},:" SPACES);
        if (size) {
            replace_huge_integer(text, size);
        } else if (*text == '"') {
            size = string_length(text);
        } else {
            size = 1;
            if (*text == '[' || *text == '{')
                depth++;
            else if (*text == ']' || *text == '}')
                depth--;
        }
        if (depth > MAX_NESTING)
            return false;
    }
    return true;
}

/* jansson's own messages quote the input, which may be a credential. */
static const char *describe_syntax_error(const json_error_t *error)
{
    switch (json_error_code(error)) {
    case json_error_duplicate_key:
        return "has a repeated JSON key";
    case json_error_null_character:
    case json_error_null_byte_in_key:
        return "has a NUL in a string";
    case json_error_invalid_utf8:
        return "is not UTF-8";
    case json_error_numeric_overflow:
        return "has a number that is too large";
    default:
        return "is not valid JSON";
    }
}

json_t *json_read_object(struct error *error, struct bytes text, enum reason reason, const char *what)
{
    char *copy = memcpy(xalloc(text.size + 1), text.data, text.size);
    json_error_t syntax = {0};

    if (!prepare(copy)) {
        error_set(error, reason, "%s nests deeper than %d levels", what, MAX_NESTING);
        return NULL;
    }

    json_t *value = NULL;
    if (strlen(copy) == text.size)
        value = json_loadb(copy, text.size, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &syntax);
    if (json_is_object(value))
        return value;
    if (value)
        error_set(error, reason, "%s is not a JSON object", what);
    else
        error_set(error, reason, "%s %s", what, describe_syntax_error(&syntax));
    return NULL;
}

const char *json_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

const char *json_filled_text(const json_t *object, const char *key)
{
    const char *text = json_text(object, key);

    return text && *text ? text : NULL;
}

bool json_is_absent(const json_t *value)
{
    return !value || json_is_null(value);
}

bool json_to_list(const json_t *value, struct list *out)
{
    if (json_is_string(value))
        list_add(out, json_string_value(value));
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (!json_is_string(json_array_get(value, i)))
            return false;
        list_add(out, json_string_value(json_array_get(value, i)));
    }
    return json_is_string(value) || json_is_array(value);
}

static json_t *string_or_escaped(const char *text)
{
    json_t *value = json_string(text);

    return value ? value : json_string(text_escape(text, "", SIZE_MAX));
}

void json_set_text(json_t *object, const char *key, const char *text)
{
    if (text)
        json_object_set_new(object, key, string_or_escaped(text));
}

json_t *json_from_list(const struct list *list)
{
    json_t *array = json_array();

    FOR_EACH (const char *text, list)
        json_array_append_new(array, string_or_escaped(text));
    return array;
}

const char *json_show(const json_t *value)
{
    const char *text = NULL;

    if (value)
        text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    return text ? text : "nothing";
}
