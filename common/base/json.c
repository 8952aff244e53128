#include "common/base/json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/bounds.h"
#include "common/base/text.h"

static void release(void *value)
{
    json_decref(value);
}

json_t *json_keep(struct job *job, json_t *value)
{
    if (!value)
        job_starve(job);
    return value && job_defer(job, release, value) ? value : NULL;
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

/* One pass before jansson's. False if the text nests too deeply; otherwise finds its longest token. */
static bool survey(char *text, size_t *longest)
{
    int depth = 0;

    for (size_t size; *text; text += size) {
        if (*text == '"') {
            for (size = 1; text[size] && text[size] != '"'; size++)
                size += text[size] == '\\' && text[size + 1];
            size += text[size] == '"';
        } else if ((size = strcspn(text, "\"[]{},:" SPACES))) {
            replace_huge_integer(text, size);
        } else {
            size = 1;
            depth += (*text == '[' || *text == '{') - (*text == ']' || *text == '}');
        }
        if (depth > MAX_NESTING)
            return false;
        if (size > *longest)
            *longest = size;
    }
    return true;
}

/*
 * jansson 2.14 ignores a failure to grow the buffer in which it collects a token, and then drops bytes or
 * runs past the buffer's end. The caller of su can make allocations fail. So the parser is given
 * `["PADDING",DOCUMENT]`: all growth happens within the padding, and the input stops there if any failed.
 */
struct feed {
    const char *text;
    size_t size, done;
    size_t padding_end;
    bool starved;
};

static size_t feed_parser(void *buffer, size_t room, void *data)
{
    struct feed *feed = data;
    size_t left = (feed->done < feed->padding_end ? feed->padding_end : feed->size) - feed->done;

    if (feed->done <= feed->padding_end && errno == ENOMEM) {
        feed->starved = true;
        return (size_t)-1;
    }
    if (left > room)
        left = room;
    memcpy(buffer, feed->text + feed->done, left);
    feed->done += left;
    return left;
}

/* jansson's own messages quote the input, which may be a credential. */
static const char *complaint(const json_error_t *error)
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

static json_t *parse(struct job *job, struct bytes text, const char **problem)
{
    char *copy = job_alloc(job, text.size + 1);
    size_t longest = 0, padding = 16;

    *problem = "is not valid JSON";
    if (!copy || memchr(text.data, '\0', text.size))
        return NULL;
    if (!survey(memcpy(copy, text.data, text.size), &longest)) {
        *problem = job_format(job, "nests deeper than %d levels", MAX_NESTING);
        return NULL;
    }
    /* The buffer doubles, so after a power of two it has room for the closing quote. */
    while (padding < longest)
        padding *= 2;

    struct feed feed = {.text = job_format(job, "[\"%*s\",%s]", (int)padding, "", copy), .padding_end = 2 + padding};
    json_error_t error = {0};
    if (job->starved)
        return NULL;
    feed.size = strlen(feed.text);
    errno = 0;

    json_t *pair = json_load_callback(feed_parser, &feed, JSON_REJECT_DUPLICATES, &error);
    if (pair)
        return json_keep(job, pair) && json_array_size(pair) == 2 ? json_array_get(pair, 1) : NULL;
    if (feed.starved || errno == ENOMEM)
        job_starve(job);
    *problem = complaint(&error);
    return NULL;
}

json_t *json_read_object(struct job *job, struct bytes text, enum reason reason, const char *what)
{
    const char *problem;
    json_t *value = parse(job, text, &problem);

    if (json_is_object(value))
        return value;
    job_fail(job, reason, "%s %s", what, value ? "is not a JSON object" : problem);
    return NULL;
}

const char *json_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

const char *json_take_secret(struct job *job, const json_t *object, const char *key)
{
    const char *text = json_text(object, key);

    if (!text || !*text)
        return NULL;

    const char *copy = job_format(job, "%s", text);
    explicit_bzero((char *)text, strlen(text));
    return copy;
}

bool json_is_absent(const json_t *value)
{
    return !value || json_is_null(value);
}

bool json_to_list(struct job *job, const json_t *value, struct list *out)
{
    if (json_is_string(value))
        return list_add(job, out, json_string_value(value));
    for (size_t i = 0; i < json_array_size(value); i++) {
        const char *member = json_string_value(json_array_get(value, i));

        if (!member || !list_add(job, out, member))
            return false;
    }
    return json_is_array(value);
}

json_t *json_from_list(const struct list *list)
{
    json_t *array = json_array();

    for (size_t i = 0; array && i < list->count; i++) {
        if (json_array_append_new(array, json_string(list->at[i])) != 0) {
            json_decref(array);
            array = NULL;
        }
    }
    return array;
}

const char *json_show(struct job *job, const json_t *value)
{
    const size_t flags = JSON_COMPACT | JSON_ENCODE_ANY;

    if (!value)
        return "nothing";

    size_t size = json_dumpb(value, NULL, 0, flags);
    char *text = job_alloc(job, size + 1);
    if (size && text && json_dumpb(value, text, size, flags) == size)
        return text;
    job_starve(job);
    return "";
}
