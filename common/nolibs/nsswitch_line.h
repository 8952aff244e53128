/* One line of /etc/nsswitch.conf. The NSS module reads it too, so nothing here allocates. */
#ifndef COMMON_NOLIBS_NSSWITCH_LINE_H
#define COMMON_NOLIBS_NSSWITCH_LINE_H

#include "common/nolibs/ascii.h"

#define NSSWITCH_PATH "/etc/nsswitch.conf"
#define NSSWITCH_LINE_ENDS "#\n"

/* What follows the database's name in the text of that file, or "". The last such line counts. */
const char *nsswitch_line_find(const char *text, const char *database);

/* Moves `*rest` to the line's next source, and returns the length of its name, or 0 at the end. It skips actions. */
size_t nsswitch_line_next(const char **rest);

/* Whether this is the last source of passwd. */
bool nsswitch_line_ends_with(const char *text, const char *source);

#endif
