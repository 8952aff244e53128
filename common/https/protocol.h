/* What is said to the fetch helper, and what it answers: one frame for each request and for each reply. */
#ifndef COMMON_HTTPS_PROTOCOL_H
#define COMMON_HTTPS_PROTOCOL_H

#include "common/nolibs/bounds.h"
#include "common/util/bytes.h"

/* The helper's one argument. In MODE_HTTPS it keeps its connections open from one request to the next. */
#define MODE_HTTPS "https"
#define MODE_PLUGIN "plugin"
#define MODE_QR "qr"

/* The numbers never change: see PROTOCOL_VERSION. */
enum helper_tag {
    /* Requests */
    HELPER_DEADLINE = 0, /* on clock_steady_ms() */
    HELPER_RETRY = 1,    /* an `enum retry` */
    HELPER_URL = 2,
    HELPER_CONTENT_TYPE = 3, /* makes it a POST of HELPER_BODY */
    HELPER_AUTHORIZATION = 4,
    HELPER_CA = 5,
    HELPER_CERTIFICATE = 6,
    HELPER_KEY = 7,
    HELPER_PROXY = 8,
    HELPER_SERVER_NAME = 9,
    HELPER_ARGUMENTS = 10,
    HELPER_ENVIRONMENT = 11,
    /* Both */
    HELPER_BODY = 12,
    /* Replies */
    HELPER_STATUS = 13,
    HELPER_DATE = 14,      /* the server's clock, in seconds since 1970 */
    HELPER_AGE = 15,       /* how many seconds a cache has kept the reply */
    HELPER_ERROR = 16,     /* the server or the plugin failed, in words */
    HELPER_OWN_ERROR = 17, /* the helper itself did */
    HELPER_RESENT = 18,    /* the request went out more than once; only if the request has this flag too */
    /* More for requests */
    HELPER_METHOD = 19,  /* in place of GET */
    HELPER_RETIRED = 20, /* 0.2.0 sends it with another meaning */
    HELPER_VERSION = 21,
    /*
     * A flag: the request's HELPER_BODY is a list of bodies to post. The reply's HELPER_BODY has two strings for each
     * of them: the status and the body, or "" and the error.
     */
    HELPER_IS_BATCH = 22,
};

#endif
