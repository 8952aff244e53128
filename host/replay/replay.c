/* This host's records of single-use tokens, and the dates of the records that were removed. See replay.h. */
#include "host/replay/replay.h"

#include <errno.h>
#include <fcntl.h>
#include <float.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/util/digest.h"
#include "common/util/file.h"
#include "common/util/safe_path.h"
#include "common/util/text.h"

#define CLEARED "cleared"

enum {
    MAX_DATE_DIGITS = 12, /* enough for the year 9999 */
    PERIOD_SECONDS = 600, /* a day of tokens is then a short listing */
    LOGIN_BATCH = 16,     /* more than the one record that a login adds, and cheap beside its fsync */
    DIRECTORY_FLAGS = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC,
};

/* A record is the file used/PERIOD/NAME. */
struct record_path {
    const char *period, *name;
};

/* What one clearing has found to remove. */
struct expired_records {
    int64_t now;
    size_t budget; /* how many more entries to look at */
    struct list records, periods;
};

/* The dates of the records that were removed */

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
    if (digits == 0 || digits > MAX_DATE_DIGITS)
        return NULL;
    return text + digits;
}

static const char *scan_dates(const char *text, struct dates *out)
{
    const char *rest = scan_date(text, &out->expires);

    out->issued = 0;
    if (!rest || *rest != '.')
        return rest;
    return scan_date(rest + 1, &out->issued);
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

static bool dates_parse(const char *text, struct dates *out)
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
 * The gap is measured in `iat`, because a new token has a new `iat` however long it lives. For tokens without `iat`, it
 * is measured in `exp`. Joining these two kinds costs the most. So does joining a range that starts at zero.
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
    if (a.issued != b.issued)
        return a.issued < b.issued;
    return a.expires < b.expires;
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
        insert(cleared, (struct range){.first = dates, .last = dates}, now);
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
        line = end;
        if (*line == '\n')
            line++;
    }
    if (damaged)
        insert(cleared, (struct range){.last = {.expires = now, .issued = now}}, now);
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

/* The records */

static bool fail_to_keep(struct error *error, const char *state_directory)
{
    return FAIL(error, REASON_UNAVAILABLE, "cannot keep the record of a single-use token in %s: %s", state_directory,
                strerror(errno));
}

static bool fail_as_replayed(struct error *error)
{
    error_set(error, REASON_REPLAYED, "this single-use token has already opened a login on this host");
    return ADVISE(error, "get a new token");
}

/* Succeeds if the name exists already. Sets errno on failure. */
static bool make_directory(int parent, const char *name)
{
    if (mkdirat(parent, name, 0700) != 0)
        return errno == EEXIST;
    if (fchmodat(parent, name, 0700, 0) != 0)
        return false;
    return fsync(parent) == 0;
}

/* Opens a private directory of ours, or returns -1 and sets errno. */
static int open_directory(int parent, const char *name, bool create)
{
    struct stat status;

    if (create && !make_directory(parent, name))
        return -1;

    int fd = openat(parent, name, DIRECTORY_FLAGS);
    if (fd < 0 || (fstat(fd, &status) == 0 && safe_path_status(&status)))
        return fd;
    close(fd);
    errno = EPERM;
    return -1;
}

/* Without `create`, a directory that is not there is success with `*fd` of -1. */
static bool open_records(struct error *error, const char *state_directory, bool create, int *fd)
{
    int state;
    enum safety safety = safe_path_open_directory(error, state_directory, create, &state);

    *fd = -1;
    if (safety == PATH_UNSAFE)
        return false;
    if (safety == PATH_MISSING && !create)
        return true;
    if (safety != PATH_SAFE)
        return FAIL(error, REASON_UNAVAILABLE, "cannot keep the record of a single-use token: %s", error->detail);

    *fd = open_directory(state, "used", create);

    bool ok = *fd >= 0 || (!create && errno == ENOENT);
    if (!ok)
        fail_to_keep(error, state_directory);
    close(state);
    return ok;
}

static struct dates dates_of(const struct token *token)
{
    return (struct dates){.expires = token->expires.seconds, .issued = token->issued.seconds};
}

/* Returns NULL and sets errno if the file is there but cannot be read. */
static struct cleared *read_cleared(int used)
{
    struct cleared *cleared = xalloc(sizeof(*cleared));
    struct bytes text;

    int fd = openat(used, CLEARED, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return cleared;
    if (fd < 0)
        return NULL;

    bool is_read = bytes_read(fd, MAX_CLEARED_BYTES, &text);
    int code = errno;
    close(fd);
    errno = code;
    if (!is_read && code != EFBIG)
        return NULL;
    if (!is_read)
        text = bytes_of(""); /* A file that is too long counts as damaged. */
    cleared_parse(text, clock_wall_ms() / 1000, cleared);
    return cleared;
}

/* Adds the expired records of one period to `found`, and their dates to `cleared`. */
static void find_expired(int used, const char *period, struct cleared *cleared, struct expired_records *found)
{
    DIR *listing = file_list(used, period);
    const struct dirent *entry;

    if (!listing)
        return;
    while (found->budget && (entry = readdir(listing))) {
        const char *dot = strchr(entry->d_name, '.');
        struct dates dates;

        found->budget--;
        if (!dot || dot == entry->d_name || !dates_parse(dot + 1, &dates) || dates.expires > found->now)
            continue;
        cleared_add(cleared, dates, found->now);
        list_add(&found->records, xformat("%s/%s", period, entry->d_name));
    }
    closedir(listing);
}

/* `listing` is that of `used`, and the caller has locked it. */
static void remove_expired(int used, DIR *listing, size_t budget)
{
    struct expired_records found = {.now = clock_wall_ms() / 1000, .budget = budget};
    struct cleared *cleared = read_cleared(used);
    const struct dirent *entry;

    if (!cleared)
        return;
    while (found.budget && (entry = readdir(listing))) {
        if (!text_only(entry->d_name, DIGITS))
            continue;

        int64_t period = strtoll(entry->d_name, NULL, 10);
        if (period <= found.now / PERIOD_SECONDS)
            find_expired(used, entry->d_name, cleared, &found);
        if (period < found.now / PERIOD_SECONDS)
            list_add(&found.periods, xformat("%s", entry->d_name));
    }

    /* The dates must be on disk before any record is removed. */
    if (found.records.count && !file_replace(used, CLEARED, 0600, cleared_format(cleared), true))
        return;
    FOR_EACH (const char *record, &found.records)
        unlinkat(used, record, 0);
    FOR_EACH (const char *period, &found.periods)
        unlinkat(used, period, AT_REMOVEDIR); /* fails unless empty */
}

/* Failures are ignored. No process waits for the lock, so a stopped process delays the clearing, but no login. */
static void clear_expired(int used, size_t budget)
{
    DIR *listing = file_list(used, ".");

    if (!listing)
        return;
    if (flock(dirfd(listing), LOCK_EX | LOCK_NB) == 0)
        remove_expired(used, listing, budget);
    closedir(listing);
}

/* The name is a hash of the header and payload. Anyone can make a second valid signature, and `jti` is optional. */
static bool name_record(struct error *error, const struct token *token, struct record_path *out)
{
    const char *hash = sha256_hex(error, token->jws.signed_part);

    if (!hash)
        return false;
    out->period = xformat("%" PRId64, token->expires.seconds / PERIOD_SECONDS);
    out->name = xformat("%s.%s", hash, dates_format(dates_of(token)));
    return true;
}

static bool check_cleared(struct error *error, int used, const char *state_directory, const struct token *token)
{
    const struct cleared *cleared = read_cleared(used);

    if (!cleared)
        return fail_to_keep(error, state_directory);

    const struct range *range = cleared_find(cleared, dates_of(token));
    if (!range)
        return true;
    error_set(error, REASON_REPLAYED,
              "this single-use token may have been used: the records of tokens that expire from %s to %s were "
              "removed, and this host's clock has since been set back",
              date_format(range->first.expires), date_format(range->last.expires));
    if (range->first.expires)
        return ADVISE(error, "check this host's clock, then get a new token");
    return ADVISE(error, "check this host's clock. If it is right, follow \"A range that starts in 1970\" in "
                         "CHANGELOG.md. Do not delete the records: used tokens would work again");
}

static bool create_record(struct error *error, int used, int period, const char *name, const char *state_directory,
                          const struct token *token)
{
    int fd = openat(period, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool ok;

    if (fd < 0 && errno == EEXIST)
        return fail_as_replayed(error);
    if (fd < 0)
        return fail_to_keep(error, state_directory);

    /* The ranges are read last, in case another process cleared this very record a moment ago. */
    if (fsync(fd) != 0 || fsync(period) != 0)
        ok = fail_to_keep(error, state_directory);
    else
        ok = check_cleared(error, used, state_directory, token);
    close(fd);
    if (!ok)
        unlinkat(period, name, 0); /* a refused login uses nothing up */
    return ok;
}

bool replay_record(struct error *error, const char *state_directory, const struct token *token)
{
    struct record_path record;
    int used;

    if (!name_record(error, token, &record))
        return false;
    if (!open_records(error, state_directory, true, &used))
        return false;
    clear_expired(used, LOGIN_BATCH);

    int period = open_directory(used, record.period, true);
    bool ok;
    if (period < 0) {
        ok = fail_to_keep(error, state_directory);
    } else {
        ok = create_record(error, used, period, record.name, state_directory, token);
        close(period);
    }
    close(used);
    return ok;
}

bool replay_check(struct error *error, const char *state_directory, const struct token *token)
{
    struct record_path record;
    struct stat status;
    int used;

    if (!name_record(error, token, &record))
        return false;
    if (!open_records(error, state_directory, false, &used))
        return false;
    if (used < 0)
        return true;

    const char *path = xformat("%s/%s", record.period, record.name);
    bool ok;
    if (fstatat(used, path, &status, AT_SYMLINK_NOFOLLOW) == 0)
        ok = fail_as_replayed(error);
    else
        ok = check_cleared(error, used, state_directory, token);
    close(used);
    return ok;
}

bool replay_clear(struct error *error, const char *state_directory)
{
    int used;

    if (!open_records(error, state_directory, false, &used))
        return false;
    if (used >= 0) {
        clear_expired(used, SIZE_MAX);
        close(used);
    }
    return true;
}
