#include "common/base/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

static int64_t milliseconds(struct timespec time)
{
    return (int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static int64_t read_clock(clockid_t clock)
{
    struct timespec now = {0};

    clock_gettime(clock, &now);
    return milliseconds(now);
}

int64_t clock_steady_ms(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t clock_wall_ms(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t clock_age_ms(struct timespec then)
{
    return clock_wall_ms() - milliseconds(then);
}

void clock_sleep_ms(int64_t duration)
{
    struct timespec left = {.tv_sec = duration / 1000, .tv_nsec = duration % 1000 * 1000000};

    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

const char *clock_format(struct job *job, int64_t seconds)
{
    time_t time = seconds;
    struct tm parts;
    char text[40];

    if (!gmtime_r(&time, &parts) || !strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%SZ", &parts))
        return job_format(job, "%" PRId64, seconds);
    return job_format(job, "%s", text);
}

bool clock_parse(const char *text, int64_t *seconds)
{
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);

    if (rest && *rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    if (!rest || !(rest = strptime(rest, "%z", &parts)) || *rest)
        return false;

    long offset = parts.tm_gmtoff;
    *seconds = timegm(&parts) - offset;
    return true;
}
