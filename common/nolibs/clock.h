/* Clocks in milliseconds, and deadlines. */
#ifndef COMMON_NOLIBS_CLOCK_H
#define COMMON_NOLIBS_CLOCK_H

#include <stdint.h>
#include <time.h>

/* For deadlines: it never jumps, and is the same in every process. */
int64_t clock_steady_ms(void);

/* For tokens and file ages: milliseconds since 1970. */
int64_t clock_wall_ms(void);

/* For the age of a session: like clock_steady_ms(), but it also counts while the machine sleeps. */
int64_t clock_boot_ms(void);

/* How long ago a file time was. Negative if the clock has since been set back. */
int64_t clock_age_ms(struct timespec then);

void clock_sleep_ms(int64_t duration);

/* After which HTTP statuses a request is sent again, if there is time. The numbers are sent to the helper. */
enum retry {
    RETRY_429 = 0,
    RETRY_429_AND_5XX = 1, /* a 5xx only once; for a request whose failure would make a person start again */
    RETRY_NO_STATUS = 2,   /* the caller polls at its own pace, or can do without */
};

/* All requests and all waiting must be over by `end_ms`, on clock_steady_ms(). */
struct deadline {
    int64_t end_ms;
    int64_t timeout_ms; /* how long it was from the start */
    enum retry retry;
};

struct deadline deadline_after(int64_t timeout_ms);
struct deadline deadline_with_retry(int64_t timeout_ms, enum retry retry);

#endif
