/* Advice for a name that is nearly right: it differs by a trailing slash, by case, by white space or by a prefix. */
#include "common/util/near_miss.h"

#include <string.h>
#include <strings.h>

#include "common/util/text.h"

#define PREFIX_ENDS ":#/-_"

static bool same_without(const char *a, const char *b, const char *trailing)
{
    size_t size = text_length_without(a, trailing);

    return size == text_length_without(b, trailing) && memcmp(a, b, size) == 0;
}

/* Whether `whole` is a prefix followed by `part`. The prefix must end in one of PREFIX_ENDS. */
static bool is_prefixed(const char *whole, const char *part)
{
    size_t size = strlen(whole), part_size = strlen(part);

    return part_size && size > part_size && text_ends(whole, part) && strchr(PREFIX_ENDS, whole[size - part_size - 1]);
}

static const char *difference(const char *expected, const char *actual)
{
    int extra = (int)strlen(actual) - (int)strlen(expected);

    if (strcmp(expected, actual) == 0)
        return NULL;
    if (same_without(expected, actual, "/"))
        return "differ only by a trailing slash";
    if (strcasecmp(expected, actual) == 0)
        return "differ only in upper and lower case";
    if (same_without(expected + strspn(expected, SPACES), actual + strspn(actual, SPACES), SPACES))
        return "differ only by white space";
    if (is_prefixed(actual, expected))
        return xformat("differ only in that the config lacks the prefix \"%.*s\"", extra, actual);
    if (is_prefixed(expected, actual))
        return xformat("differ only in that the token lacks the prefix \"%.*s\"", -extra, expected);
    return NULL;
}

static const char *describe_miss(const char *expected, const char *actual)
{
    const char *how = difference(expected, actual);

    if (!how)
        return NULL;
    return xformat("\"%s\" and \"%s\" %s", expected, actual, how);
}

const char *near_miss(const struct list *expected, const char *actual)
{
    FOR_EACH (const char *candidate, expected) {
        const char *found = describe_miss(candidate, actual);

        if (found)
            return found;
    }
    return NULL;
}

/* Names that differ only by slashes at the end, case or white space have the same folded form. */
static const char *fold(const char *name)
{
    name += strspn(name, SPACES);
    return text_lowercase(text_slice(name, text_length_without(name, "/" SPACES)));
}

/* Looks each of `longer` up among `shorter`: whole, and then without each prefix that it could have. */
static const char *search(const struct list *longer, const struct list *shorter, bool longer_is_actual)
{
    struct map *index = map_new();

    FOR_EACH (const char *name, shorter)
        map_put(index, fold(name), name);
    FOR_EACH (const char *name, longer) {
        const char *rest = fold(name);

        while (rest) {
            const char *other = map_get(index, rest), *found = NULL;

            if (other && longer_is_actual)
                found = describe_miss(other, name);
            else if (other)
                found = describe_miss(name, other);
            if (found)
                return found;
            rest = strpbrk(rest, PREFIX_ENDS);
            if (rest)
                rest++;
        }
    }
    return NULL;
}

const char *near_miss_among(const struct list *expected, const struct list *actual)
{
    const char *found = search(actual, expected, true);

    return found ? found : search(expected, actual, false);
}
