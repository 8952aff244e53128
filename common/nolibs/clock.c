/* Clocks in milliseconds, and deadlines. */
#include "common/nolibs/clock.h"

#include <errno.h>

#include "common/nolibs/portable.h"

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

int64_t clock_boot_ms(void)
{
    return read_clock(CLOCK_BOOTTIME);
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

struct deadline deadline_after(int64_t timeout_ms)
{
    return (struct deadline){.end_ms = clock_steady_ms() + timeout_ms, .timeout_ms = timeout_ms};
}

struct deadline deadline_with_retry(int64_t timeout_ms, enum retry retry)
{
    return (struct deadline){.end_ms = clock_steady_ms() + timeout_ms, .timeout_ms = timeout_ms, .retry = retry};
}
