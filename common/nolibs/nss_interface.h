/* The interface of NSS modules. musl loads none, and has no header for it. */
#ifndef COMMON_NOLIBS_NSS_INTERFACE_H
#define COMMON_NOLIBS_NSS_INTERFACE_H

#include <grp.h>
#include <pwd.h>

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

#endif
