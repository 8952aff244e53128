#include "common/util/date.h"

#include <inttypes.h>
#include <string.h>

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

    size_t size = strlen(text + 1);
    const char *rest = strptime(text + 1, size == 5 ? "%H:%M" : size == 4 ? "%H%M" : "%H", &parts);
    *offset = (*text == '-' ? -60L : 60L) * (parts.tm_hour * 60 + parts.tm_min);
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
