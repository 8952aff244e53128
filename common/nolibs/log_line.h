/* A line of `key=value` pairs for syslog. doc/security.md describes the format. */
#ifndef COMMON_NOLIBS_LOG_LINE_H
#define COMMON_NOLIBS_LOG_LINE_H

#include "common/nolibs/ascii.h"

/* The limits of a value. */
enum {
    LOG_SHORT = 256,
    LOG_LONG = 1024, /* long enough that two usernames are not cut to the same text */
};

/* It has room for every key with its longest value. All zeroes is the empty line. */
struct log_line {
    char text[8192];
};

/* A NULL value adds nothing. */
void log_line_add(struct log_line *line, const char *key, const char *value, size_t limit);

/* The same for a message, under the key `detail`. */
void log_line_add_detail(struct log_line *line, const char *detail);

#endif
