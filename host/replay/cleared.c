#include "host/replay/cleared.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/util/text.h"

enum {
    MAX_DATE_DIGITS = 12 /* enough for the year 9999 */
};

const char *dates_format(struct dates dates)
{
    if (!dates.issued)
        return xformat("%" PRId64, dates.expires);
    return xformat("%" PRId64 ".%" PRId64, dates.expires, dates.issued);
}

/* Each scan_ function returns the text after what it read, or NULL. */
static const char *scan_date(const char *text, int64_t *out)
{
    size_t digits = strspn(text, DIGITS);

    *out = strtoll(text, NULL, 10);
    return digits > 0 && digits <= MAX_DATE_DIGITS ? text + digits : NULL;
}

static const char *scan_dates(const char *text, struct dates *out)
{
    const char *rest = scan_date(text, &out->expires);

    out->issued = 0;
    return rest && *rest == '.' ? scan_date(rest + 1, &out->issued) : rest;
}

static const char *scan_range(const char *text, struct range *out)
{
    const char *rest = scan_dates(text, &out->last);

    out->first = (struct dates){0};
    if (!rest || *rest != '-')
        return rest;
    out->first = out->last;
    return scan_dates(rest + 1, &out->last);
}

bool dates_parse(const char *text, struct dates *out)
{
    return text_is(scan_dates(text, out), "");
}

static bool no_later(struct dates a, struct dates b)
{
    return a.expires <= b.expires && a.issued <= b.issued;
}

const struct range *cleared_find(const struct cleared *cleared, struct dates dates)
{
    for (size_t i = 0; i < cleared->count; i++)
        if (no_later(cleared->ranges[i].first, dates) && no_later(dates, cleared->ranges[i].last))
            return &cleared->ranges[i];
    return NULL;
}

static double gap_per_age(int64_t start, int64_t end, int64_t now)
{
    return (double)(end - start) / (double)MAX(now - end, 1);
}

/*
 * The gap is measured in `iat`, because a new token has a new `iat` however long it lives. Only tokens without
 * one go by `exp`. Those two kinds stay apart, and so does a range that starts at zero.
 */
static double cost_of_joining(const struct range *a, const struct range *b, int64_t now)
{
    if (a->first.issued)
        return gap_per_age(a->last.issued, b->first.issued, now);
    if (a->first.expires && !a->last.issued && !b->last.issued)
        return gap_per_age(a->last.expires, b->first.expires, now);
    return DBL_MAX;
}

static void join_cheapest(struct cleared *cleared, int64_t now)
{
    struct range *end = cleared->ranges + cleared->count, *a = cleared->ranges;
    double lowest = DBL_MAX;

    for (struct range *range = cleared->ranges; range + 1 < end; range++) {
        double cost = cost_of_joining(range, range + 1, now);

        if (cost < lowest) {
            lowest = cost;
            a = range;
        }
    }

    struct range *b = a + 1;
    a->first.expires = MIN(a->first.expires, b->first.expires);
    a->last.expires = MAX(a->last.expires, b->last.expires);
    a->last.issued = MAX(a->last.issued, b->last.issued);
    memmove(b, b + 1, (size_t)(end - (b + 1)) * sizeof(*b));
    cleared->count--;
}

static bool sorts_before(struct dates a, struct dates b)
{
    return a.issued == b.issued ? a.expires < b.expires : a.issued < b.issued;
}

static void insert(struct cleared *cleared, struct range range, int64_t now)
{
    size_t place = cleared->count++;

    for (; place > 0 && sorts_before(range.first, cleared->ranges[place - 1].first); place--)
        cleared->ranges[place] = cleared->ranges[place - 1];
    cleared->ranges[place] = range;
    if (cleared->count > MAX_RANGES)
        join_cheapest(cleared, now);
}

void cleared_add(struct cleared *cleared, struct dates dates, int64_t now)
{
    if (!cleared_find(cleared, dates))
        insert(cleared, (struct range){dates, dates}, now);
}

void cleared_parse(struct bytes text, int64_t now, struct cleared *cleared)
{
    bool damaged = text.size == 0 || strlen(text.data) != text.size;

    for (const char *line = text.data; *line;) {
        const char *end = line + strcspn(line, "\n");
        struct range range;

        if (scan_range(line, &range) == end && no_later(range.first, range.last))
            insert(cleared, range, now);
        else
            damaged = true;
        line = *end ? end + 1 : end;
    }
    if (damaged)
        insert(cleared, (struct range){.last = {now, now}}, now);
}

struct bytes cleared_format(const struct cleared *cleared)
{
    struct list lines = {0};

    for (size_t i = 0; i < cleared->count; i++) {
        const struct range *range = &cleared->ranges[i];
        const char *line = dates_format(range->last);

        if (range->first.expires || range->first.issued)
            line = xformat("%s-%s", dates_format(range->first), line);
        list_add(&lines, line);
    }
    return bytes_of(xformat("%s\n", list_join(&lines, "\n")));
}
