#include "common/util/text.h"

#include <stdio.h>
#include <string.h>

bool text_is_word(const char *text)
{
    for (const char *c = text; *c; c++)
        if (*c == ' ' || !text_is_printable(*c))
            return false;
    return *text != '\0';
}

bool text_has_control(const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c < ' ' || *c == 0x7f || (c[0] == 0xc2 && c[1] >= 0x80 && c[1] <= 0x9f))
            return true;
    return false;
}

const char *text_slice(const char *text, size_t size)
{
    return memcpy(xalloc(size + 1), text, size);
}

const char *text_trim(const char *text)
{
    text += strspn(text, SPACES);
    return text_slice(text, text_length_without(text, SPACES));
}

const char *text_lowercase(const char *text)
{
    char *copy = (char *)text_slice(text, strlen(text));

    for (char *c = copy; (c = strpbrk(c, UPPER)); c++)
        *c = LOWER[*c - 'A'];
    return copy;
}

/* No program of ours leaves the C locale. */
bool text_is_any_case(const char *text, const char *other)
{
    return strcasecmp(text, other) == 0;
}

struct list text_split(const char *text, const char *separators)
{
    struct list pieces = {0};

    for (size_t size; *(text += strspn(text, separators)); text += size) {
        size = strcspn(text, separators);
        list_add(&pieces, text_slice(text, size));
    }
    return pieces;
}

bool text_glob(const char *pattern, const char *text)
{
    const char *star = strchr(pattern, '*'), *end = text + strlen(text);

    if (!star)
        return strcmp(pattern, text) == 0;
    if (strncmp(pattern, text, (size_t)(star - pattern)) != 0)
        return false;
    text += star - pattern;

    /* The earliest place for each piece between stars leaves the most text for the rest. */
    for (pattern = star + 1; (star = strchr(pattern, '*')); pattern = star + 1) {
        size_t size = (size_t)(star - pattern);

        if (!(text = memmem(text, (size_t)(end - text), pattern, size)))
            return false;
        text += size;
    }
    return text_ends(text, pattern);
}

const char *text_escape(const char *text, const char *also, size_t limit)
{
    return text_escape_into(xalloc(ESCAPED_SIZE(4 * strnlen(text, limit))), text, also, limit);
}

bool text_is_https(const char *text)
{
    const char *host = text_after(text, "https://");
    size_t size = host ? strcspn(host, "/?") : 0;

    return size && *host != ':' && !memchr(host, '@', size) && text_is_word(text) && !strpbrk(text, "#\\");
}

const char *text_url_join(const char *url, const char *path)
{
    return xformat("%.*s%s", (int)text_length_without(url, "/"), url, path);
}

const char *text_form_encode(const char *text)
{
    char *out = xalloc(strlen(text) * 3 + 1), *end = out;

    for (; *text; text++) {
        if (strchr(LOWER UPPER DIGITS "-._~", *text))
            *end++ = *text;
        else
            end += snprintf(end, sizeof("%NN"), "%%%02X", (unsigned char)*text);
    }
    return out;
}
