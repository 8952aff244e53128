/* For LD_PRELOAD: the steady clock runs a hundred times as fast. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int fast_clock(clockid_t clock, struct timespec *now) __asm__("clock_gettime");

int fast_clock(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);

    if (result == 0 && clock == CLOCK_MONOTONIC)
        *now = (struct timespec){now->tv_sec * 100 + now->tv_nsec / 10000000, now->tv_nsec % 10000000 * 100};
    return result;
}
