/* Looking at text without copying it. */
#include "common/nolibs/ascii.h"

#include <stdio.h>
#include <string.h>

struct bytes bytes_of(const char *text)
{
    return (struct bytes){.data = text, .size = text ? strlen(text) : 0};
}

bool text_is(const char *text, const char *other)
{
    return text && other && strcmp(text, other) == 0;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t size = strlen(prefix);

    return strncmp(text, prefix, size) == 0 ? text + size : NULL;
}

bool text_ends(const char *text, const char *suffix)
{
    size_t size = strlen(text), suffix_size = strlen(suffix);

    return size >= suffix_size && strcmp(text + size - suffix_size, suffix) == 0;
}

bool text_only(const char *text, const char *allowed)
{
    return *text && !text[strspn(text, allowed)];
}

size_t text_length_without(const char *text, const char *trailing)
{
    size_t size = strlen(text);

    while (size && strchr(trailing, text[size - 1]))
        size--;
    return size;
}

bool text_is_printable(char c)
{
    return c >= ' ' && c <= '~';
}

const char *text_escape_into(char *out, const char *text, const char *also, size_t limit)
{
    size_t used = 0;

    for (; *text && used < limit; text++) {
        if (text_is_printable(*text) && !strchr(also, *text))
            out[used++] = *text;
        else
            used += (size_t)snprintf(out + used, sizeof("\\xNN"), "\\x%02x", (unsigned char)*text);
    }
    stpcpy(out + used, *text ? "..." : "");
    return out;
}
