/* Advice for a name that is nearly right: it differs by a trailing slash, by case, by white space or by a prefix. */
#ifndef COMMON_UTIL_NEAR_MISS_H
#define COMMON_UTIL_NEAR_MISS_H

#include "common/util/list.h"

/* Says how `actual` misses one of the expected names, or returns NULL. */
const char *near_miss(const struct list *expected, const char *actual);

/* The same for many actual names. It uses an index, and does not compare every pair. */
const char *near_miss_among(const struct list *expected, const struct list *actual);

#endif
