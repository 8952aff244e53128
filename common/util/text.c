/* Checking and making text: words, patterns, URLs and dates. */
#include "common/util/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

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

    text += strspn(text, separators);
    while (*text) {
        size_t size = strcspn(text, separators);

        list_add(&pieces, text_slice(text, size));
        text += size;
        text += strspn(text, separators);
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

        text = memmem(text, (size_t)(end - text), pattern, size);
        if (!text)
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

    if (!host)
        return false;

    size_t size = strcspn(host, "/?");
    if (size == 0 || *host == ':' || memchr(host, '@', size))
        return false;
    return text_is_word(text) && !strpbrk(text, "#\\");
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

const char *date_format(int64_t seconds)
{
    time_t time = seconds;
    struct tm parts;
    char text[40];

    if (!gmtime_r(&time, &parts) || !strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%SZ", &parts))
        return xformat("%" PRId64, seconds);
    return xformat("%s", text);
}

/* "Z", "+01:00", "+0100" or "+01". Only glibc's strptime() reads these. */
static bool parse_zone(const char *text, int64_t *offset)
{
    struct tm parts = {0};

    *offset = 0;
    if (*text != '+' && *text != '-')
        return text_is(text, "Z");

    const char *format = "%H";
    if (strlen(text + 1) == strlen("01:00"))
        format = "%H:%M";
    else if (strlen(text + 1) == strlen("0100"))
        format = "%H%M";

    const char *rest = strptime(text + 1, format, &parts);
    *offset = 60L * (parts.tm_hour * 60 + parts.tm_min);
    if (*text == '-')
        *offset = -*offset;
    return rest && !*rest && strspn(text + 1, DIGITS) >= 2;
}

bool date_parse(const char *text, int64_t *seconds)
{
    char *copy = (char *)xformat("%s", text);
    struct tm parts = {0};
    int64_t offset;

    /* strptime() would take a year of two digits. RFC 3339 allows a space for the "T", and small letters. */
    if (strspn(text, DIGITS) != 4)
        return false;
    for (char *c = copy; (c = strpbrk(c, " tz"));)
        *c = *c == 'z' ? 'Z' : 'T';

    const char *rest = strptime(copy, "%Y-%m-%dT%H:%M:%S", &parts);
    if (rest && *rest == '.')
        rest += 1 + strspn(rest + 1, DIGITS);
    if (!rest || !parse_zone(rest, &offset))
        return false;

    const struct tm written = parts;
    *seconds = timegm(&parts) - offset;
    return parts.tm_mday == written.tm_mday || written.tm_sec == 60; /* February 30 is no date */
}
