#include "common/base/date.h"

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

bool date_parse(const char *text, int64_t *seconds)
{
    char *copy = (char *)xformat("%s", text);
    struct tm parts = {0};

    /* strptime() would take a year of two digits. RFC 3339 allows a space for the "T", and small letters. */
    if (strspn(text, DIGITS) != 4)
        return false;
    for (char *c = copy; (c = strpbrk(c, " tz"));)
        *c = *c == 'z' ? 'Z' : 'T';

    const char *rest = strptime(copy, "%Y-%m-%dT%H:%M:%S", &parts);
    if (rest && *rest == '.')
        rest += 1 + strspn(rest + 1, DIGITS);
    if (rest)
        rest = strptime(rest, "%z", &parts);
    if (!rest || *rest)
        return false;

    const struct tm written = parts;
    *seconds = timegm(&parts) - written.tm_gmtoff;
    return parts.tm_mday == written.tm_mday || written.tm_sec == 60; /* February 30 is no date */
}
