/* Seconds since 1970 as an RFC 3339 date in UTC, and back. */
#ifndef COMMON_UTIL_DATE_H
#define COMMON_UTIL_DATE_H

#include <stdint.h>

#include "common/nolibs/clock.h"
#include "common/util/arena.h"

const char *date_format(int64_t seconds);
bool date_parse(const char *text, int64_t *seconds);

#endif
