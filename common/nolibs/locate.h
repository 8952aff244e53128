/* Finding the verifier and the helper, also in an installation that has been moved. */
#ifndef COMMON_NOLIBS_LOCATE_H
#define COMMON_NOLIBS_LOCATE_H

#include <limits.h>
#include <stdbool.h>

struct locate_from {
    const char *helper;       /* the absolute path that helper= or --helper gives, or NULL */
    const char *self;         /* the present path of the calling module or program, or NULL */
    const char *installed_in; /* the directory in which `self` was installed */
};

/* Where the program is if it has moved with `self`: from PREFIX/bin to OTHER/bin means OTHER/libexec. */
bool locate_moved(struct locate_from from, const char *name, char out[PATH_MAX]);

/*
 * Looks for the program beside `helper`, and then where locate_moved() says. It must exist there and be safe. Otherwise
 * the result is the path where the program was installed. Returns `out`.
 */
const char *locate_program(struct locate_from from, const char *name, char out[PATH_MAX]);

#endif
