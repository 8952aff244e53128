/* Finding the verifier and the helper, also in an installation that has been moved. */
#ifndef COMMON_NOLIBS_LOCATE_H
#define COMMON_NOLIBS_LOCATE_H

#include <limits.h>
#include <stdbool.h>

struct locate_from {
    const char *helper;       /* the absolute path that helper= or --helper gives, or NULL */
    const char *self;         /* where the module or program that asks is now, or NULL */
    const char *installed_in; /* the directory in which that was installed */
};

/* Where the program is if it has moved with `self`: from PREFIX/bin to OTHER/bin means OTHER/libexec. */
bool locate_moved(struct locate_from from, const char *name, char out[PATH_MAX]);

/* The first that is there and safe: beside `helper`; moved with `self`. Else where it was installed. Returns `out`. */
const char *locate_program(struct locate_from from, const char *name, char out[PATH_MAX]);

#endif
