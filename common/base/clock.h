#ifndef COMMON_BASE_CLOCK_H
#define COMMON_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#include "common/base/job.h"

/* For deadlines: never jumps, and is the same in the helper. */
int64_t clock_steady_ms(void);

/* For tokens and file ages: milliseconds since 1970. */
int64_t clock_wall_ms(void);

/* How long ago a file time was. Negative if the clock has since been set back. */
int64_t clock_age_ms(struct timespec then);

void clock_sleep_ms(int64_t duration);

/* Seconds since 1970 as an RFC 3339 date in UTC, and back. */
const char *clock_format(struct job *job, int64_t seconds);
bool clock_parse(const char *text, int64_t *seconds);

#endif
