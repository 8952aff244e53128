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

/* Whether `whole` is `part` behind a prefix that ends as prefixes do. */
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

const char *near_miss(const struct list *expected, const char *actual)
{
    for (size_t i = 0; i < expected->count; i++) {
        const char *candidate = expected->at[i], *how = difference(candidate, actual);

        if (how)
            return xformat("\"%s\" and \"%s\" %s", candidate, actual, how);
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

    for (size_t i = 0; i < shorter->count; i++)
        map_put(index, fold(shorter->at[i]), shorter->at[i]);
    for (size_t i = 0; i < longer->count; i++) {
        const char *name = longer->at[i], *rest = fold(name);

        while (rest) {
            const void *other = map_get(index, rest), *expected = longer_is_actual ? other : name;
            const char *found = NULL;

            if (other)
                found = near_miss(&(struct list){.at = &expected, .count = 1, .capacity = 0},
                                  longer_is_actual ? name : other);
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
