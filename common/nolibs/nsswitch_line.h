/* One line of /etc/nsswitch.conf, and the interface of NSS modules. The NSS module uses this, so nothing allocates. */
#ifndef COMMON_NOLIBS_NSSWITCH_LINE_H
#define COMMON_NOLIBS_NSSWITCH_LINE_H

#include <grp.h>
#include <pwd.h>

#include "common/nolibs/ascii.h"

/* musl loads no NSS modules, and has no header for their interface. */
#ifdef __GLIBC__
#include <nss.h>
#else
enum nss_status {
    NSS_STATUS_TRYAGAIN = -2,
    NSS_STATUS_UNAVAIL,
    NSS_STATUS_NOTFOUND,
    NSS_STATUS_SUCCESS,
};

typedef enum nss_status nss_getpwnam_r(const char *, struct passwd *, char *, size_t, int *);
typedef enum nss_status nss_getpwuid_r(uid_t, struct passwd *, char *, size_t, int *);
typedef enum nss_status nss_getgrnam_r(const char *, struct group *, char *, size_t, int *);
#endif

#define NSSWITCH_PATH "/etc/nsswitch.conf"
#define NSSWITCH_LINE_ENDS "#\n"

/* What follows the database's name in the text of that file, or "". The last such line counts. */
const char *nsswitch_line_find(const char *text, const char *database);

/* Moves `*rest` to the line's next source, and returns the length of its name, or 0 at the end. It skips actions. */
size_t nsswitch_line_next(const char **rest);

/* Whether this is the last source of passwd. */
bool nsswitch_line_ends_with(const char *text, const char *source);

#endif
