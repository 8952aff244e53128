/*
 * What the module and the verifier say to each other: one frame each way, and then the end of the stream.
 *
 * Only the config says how long a login may take. So before its reply the verifier sends notices, each of which is
 * the byte DEADLINE_NOTICE and an int64_t: the time on clock_steady_ms() by which it will be done.
 */
#ifndef COMMON_NOLIBS_VERIFIER_PROTOCOL_H
#define COMMON_NOLIBS_VERIFIER_PROTOCOL_H

#include "common/nolibs/frame.h"

#define DEFAULT_CONFIG_PATH "/etc/security/k8s_oidc.yaml"
#define VERIFIER_NAME "pam-k8s-oidc-verify"
#define HELPER_NAME "pam-k8s-oidc-fetch"

/* The verifier's one argument. Only the `ok` of the first two allows a login. */
#define TASK_DECIDE "decide"                 /* judge REQUEST_TOKEN */
#define TASK_USE_SESSION "use-session"       /* judge the identity of the session that the application is in */
#define TASK_LOOK_UP "look-up"               /* refuse as `no-role` unless some role could open the account */
#define TASK_BROWSER_START "browser-start"   /* get a link and a code for the person */
#define TASK_BROWSER_WAIT "browser-wait"     /* wait for their approval, and return the id_token */
#define TASK_CREATE_ACCOUNT "create-account" /* do what an earlier REPLY_NEW_ACCOUNT asks */
#define TASK_OPEN_SESSION "open-session"     /* record a decision's REPLY_SESSION, and return it completed */
#define TASK_CLOSE_SESSION "close-session"   /* record the end of that completed one */

#define CANNOT_CHECK                                                                                                   \
    "this host cannot check the login now, because its config is broken or a service that it needs has failed; tell "  \
    "its administrator"

enum {
    DEADLINE_NOTICE = '@',
    DEADLINE_NOTICE_BYTES = 1 + sizeof(int64_t),
    MAX_DEADLINE_NOTICES = 64, /* so that the end cannot be put off for ever */
};

/* The numbers never change: see PROTOCOL_VERSION. A flag is true if its field is there. */
enum verifier_tag {
    REQUEST_CONFIG = 0,
    REQUEST_HELPER = 1,
    REQUEST_ACCOUNT = 2,
    REQUEST_SERVICE = 3,
    REQUEST_TOKEN = 4,
    REQUEST_CUT_AT = 5,       /* see struct authtok */
    REQUEST_DEBUG = 6,        /* a flag: send REPLY_TRACE */
    REQUEST_FROM_SSHD = 7,    /* a flag: send REPLY_MAY_OPEN */
    REQUEST_FROM_BROWSER = 8, /* a flag: the token is from browser sign-in */
    REQUEST_DEVICE = 9,       /* the issuer for browser sign-in */
    REQUEST_DEVICE_CODE = 10, /* an earlier REPLY_DEVICE_CODE */
    REQUEST_RHOST = 11,
    REQUEST_SSH_CONNECTION = 12, /* sshd's variable of that name */

    /* These may hold anything that a token or a server sent. */
    REPLY_REASON = 13,     /* by name */
    REPLY_DETAIL = 14,     /* for the log */
    REPLY_MESSAGE = 15,    /* for the client */
    REPLY_TRACE = 16,      /* a list: a step, its detail, the next step, ... */
    REPLY_HAS_CONFIG = 17, /* a flag: the config could be read */
    REPLY_MAY_OPEN = 18,   /* a flag: some role could open this account */
    REPLY_VERIFIED = 19,   /* a flag: the token's values below can be believed */
    REPLY_SOURCE = 20,
    REPLY_USERNAME = 21,
    REPLY_ISS = 22,
    REPLY_SUB = 23,
    REPLY_ROLES = 24,
    REPLY_UNANSWERED = 25,
    REPLY_JTI = 26,
    REPLY_POD = 27,
    REPLY_RUN = 28,
    REPLY_GROUPS = 29, /* a list */
    REPLY_LINK = 30,
    REPLY_USER_CODE = 31,
    REPLY_QR_CODE = 32,
    REPLY_DEVICE_CODE = 33, /* with all else that TASK_BROWSER_WAIT needs; the module does not read it */
    REPLY_TOKEN = 34,
    REPLY_TOKEN_ID = 35,
    REPLY_SESSION_ID = 36, /* of the session that TASK_USE_SESSION found */
    REPLY_LOG_LINE = 37,   /* `key=value` pairs about a session or a new account */

    /* The module does not read these. It sends them back under the same tag. */
    REPLY_SESSION = 38,
    REPLY_NEW_ACCOUNT = 39, /* is there if the account has yet to be made, or its owner's record to be written */

    REQUEST_VERSION = 40,
    REPLY_AUDIENCE = 41,       /* that a bound token was signed for */
    REPLY_SIGN_IN_ID = 42,     /* the id of its SIGN_IN */
    REPLY_TMUX_DIRECTORY = 43, /* for TMUX_TMPDIR */
    REQUEST_GROUPS = 44,       /* the argument require_group */
    VERIFIER_TAGS,
};

_Static_assert((int)VERIFIER_TAGS <= (int)FRAME_TAGS, "a frame must hold every tag");

#endif
