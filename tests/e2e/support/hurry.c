/* A preload in which a sleep takes no time but moves the steady clock, and is logged as "slept MILLISECONDS". */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <sys/syscall.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

static time_t skipped_seconds;

int hurried_sleep(const struct timespec *duration, struct timespec *left) __asm__("nanosleep");
int hurried_clock(clockid_t clock, struct timespec *now) __asm__("clock_gettime");

int hurried_sleep(const struct timespec *duration, struct timespec *left)
{
    (void)left;
    skipped_seconds += duration->tv_sec;
    syslog(LOG_DEBUG, "slept %ld", (long)duration->tv_sec * 1000 + duration->tv_nsec / 1000000);
    return 0;
}

int hurried_clock(clockid_t clock, struct timespec *now)
{
    long result = syscall(SYS_clock_gettime, clock, now);

    if (result == 0 && clock == CLOCK_MONOTONIC)
        now->tv_sec += skipped_seconds;
    return (int)result;
}
