#include "common/policy/used.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/digest.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/base/trust.h"

#define CLEARED "cleared"

enum {
    MINUTE = 60,
    LOGIN_BATCH = 16, /* more than the one record that a login adds, and cheap beside its fsync */
    DIRECTORY_FLAGS = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC,
};

static bool cannot(struct job *job, const char *state_directory)
{
    return FAIL(job, REASON_UNAVAILABLE, "cannot keep the record of a single-use token in %s: %s",
                state_directory, text_errno(job, errno));
}

static bool replayed(struct job *job)
{
    job_fail(job, REASON_REPLAYED, "this single-use token has already opened a login on this host");
    return ADVISE(job, "get a new token");
}

/* Opens a private directory of ours, or returns -1 and sets errno. */
static int enter(int parent, const char *name, bool create)
{
    bool made = create && mkdirat(parent, name, 0700) == 0;
    struct stat status;

    if (create && (made ? fchmodat(parent, name, 0700, 0) != 0 || fsync(parent) != 0 : errno != EEXIST))
        return -1;

    int fd = openat(parent, name, DIRECTORY_FLAGS);
    if (fd < 0 || (fstat(fd, &status) == 0 && trust_status(&status)))
        return fd;
    close(fd);
    errno = EPERM;
    return -1;
}

/* Without `create`, a directory that is not there is success with `*fd` of -1. */
static bool open_used(struct job *job, const char *state_directory, bool create, int *fd)
{
    int state;
    enum trust trust = trust_open_directory(job, state_directory, create, &state);

    *fd = -1;
    if (trust == TRUST_UNSAFE)
        return false;
    if (trust == TRUST_ABSENT)
        return !create || FAIL(job, REASON_UNAVAILABLE, "no record of a single-use token can be kept: %s",
                               job->failure.detail);

    bool ok = (*fd = enter(state, "used", create)) >= 0 || (!create && errno == ENOENT) ||
              cannot(job, state_directory);
    close(state);
    return ok;
}

/* A mark that is damaged stands for the present, which refuses nothing that has yet to expire. */
static bool read_mark(struct job *job, int used, int64_t *mark)
{
    int fd = openat(used, CLEARED, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct bytes text;

    *mark = 0;
    if (fd < 0)
        return errno == ENOENT;
    if (bytes_read(job, fd, 18, &text) && text_only(text.data, DIGITS))
        *mark = strtoll(text.data, NULL, 10);
    else
        *mark = clock_wall_ms() / 1000;
    close(fd);
    return !job->starved;
}

static DIR *open_listing(int parent, const char *name)
{
    int fd = openat(parent, name, DIRECTORY_FLAGS);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);

    if (fd >= 0 && !listing)
        close(fd);
    return listing;
}

struct sweep {
    int64_t now, latest; /* `latest` is the highest EXP in `records` */
    size_t budget;       /* how many more entries to look at */
    struct list records, minutes;
};

static void find_expired(struct job *job, int used, const char *minute, struct sweep *sweep)
{
    DIR *listing = open_listing(used, minute);
    const struct dirent *entry;

    if (!listing)
        return;
    while (sweep->budget && (entry = readdir(listing))) {
        const char *dot = strchr(entry->d_name, '.');
        int64_t expires = dot && text_only(dot + 1, DIGITS) ? strtoll(dot + 1, NULL, 10) : INT64_MAX;

        sweep->budget--;
        if (expires <= sweep->now &&
            list_add(job, &sweep->records, job_format(job, "%s/%s", minute, entry->d_name)))
            sweep->latest = expires > sweep->latest ? expires : sweep->latest;
    }
    closedir(listing);
}

/* Best effort. One process clears at a time and none waits, so a stopped one delays only the clearing. */
static void clear_expired(struct job *job, int used, size_t budget)
{
    struct sweep sweep = {.now = clock_wall_ms() / 1000, .budget = budget};
    DIR *listing = open_listing(used, ".");
    const struct dirent *entry;
    int64_t mark;

    if (!listing)
        return;
    if (flock(dirfd(listing), LOCK_EX | LOCK_NB) != 0)
        sweep.budget = 0;
    while (sweep.budget && (entry = readdir(listing))) {
        int64_t minute = text_only(entry->d_name, DIGITS) ? strtoll(entry->d_name, NULL, 10) : INT64_MAX;

        if (minute <= sweep.now / MINUTE)
            find_expired(job, used, entry->d_name, &sweep);
        if (minute < sweep.now / MINUTE)
            list_add(job, &sweep.minutes, job_format(job, "%s", entry->d_name));
    }

    /* The mark is on disk before any record goes. */
    if (read_mark(job, used, &mark) &&
        (sweep.latest <= mark ||
         file_replace(job, used, CLEARED, 0600, bytes_of(job_format(job, "%" PRId64, sweep.latest)), true))) {
        for (size_t i = 0; i < sweep.records.count; i++)
            unlinkat(used, sweep.records.at[i], 0);
        for (size_t i = 0; i < sweep.minutes.count; i++)
            unlinkat(used, sweep.minutes.at[i], AT_REMOVEDIR); /* fails unless empty */
    }
    closedir(listing);
}

struct record {
    const char *minute, *name;
};

/* Not the signature, of which anyone can make a second; nor `jti`, which is optional. */
static bool name_record(struct job *job, const struct token *token, struct record *out)
{
    const char *hash = sha256_hex(job, token->jws.signed_part);

    if (!hash)
        return false;
    out->minute = job_format(job, "%" PRId64, token->expires.seconds / MINUTE);
    out->name = job_format(job, "%s.%" PRId64, hash, token->expires.seconds);
    return !job->starved;
}

static bool check_mark(struct job *job, int used, const char *state_directory, const struct token *token)
{
    int64_t mark;

    if (!read_mark(job, used, &mark))
        return cannot(job, state_directory);
    return token->expires.seconds > mark ||
           FAIL(job, REASON_REPLAYED,
                "this single-use token may have been used: records up to %s are cleared, and this "
                "host's clock has since been set back",
                clock_format(job, mark));
}

static bool create_record(struct job *job, int minute, const char *name, const char *state_directory)
{
    int fd = openat(minute, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return errno == EEXIST ? replayed(job) : cannot(job, state_directory);

    bool durable = (fsync(fd) == 0 && fsync(minute) == 0) || cannot(job, state_directory);
    close(fd);
    return durable;
}

bool used_claim(struct job *job, const char *state_directory, const struct token *token)
{
    struct record record;
    int used;

    if (!name_record(job, token, &record) || !open_used(job, state_directory, true, &used))
        return false;
    clear_expired(job, used, LOGIN_BATCH);

    /* The mark is read last, in case another process cleared this very record a moment ago. */
    int minute = job->starved ? -1 : enter(used, record.minute, true);
    bool ok = minute < 0 ? cannot(job, state_directory)
                         : create_record(job, minute, record.name, state_directory) &&
                               check_mark(job, used, state_directory, token);
    if (minute >= 0)
        close(minute);
    close(used);
    return ok;
}

bool used_check(struct job *job, const char *state_directory, const struct token *token)
{
    struct record record;
    struct stat status;
    int used;

    if (!name_record(job, token, &record) || !open_used(job, state_directory, false, &used))
        return false;
    if (used < 0)
        return true;

    bool exists = fstatat(used, job_format(job, "%s/%s", record.minute, record.name), &status,
                          AT_SYMLINK_NOFOLLOW) == 0;
    bool ok = exists ? replayed(job) : check_mark(job, used, state_directory, token);
    close(used);
    return ok;
}

bool used_clear(struct job *job, const char *state_directory)
{
    int used;

    if (!open_used(job, state_directory, false, &used))
        return false;
    if (used >= 0) {
        clear_expired(job, used, SIZE_MAX);
        close(used);
    }
    return true;
}
