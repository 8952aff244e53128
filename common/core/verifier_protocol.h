/*
 * What the module and the verifier say to each other: one frame each way, and then the end of the stream.
 *
 * Only the config says how long a login may take. So before its reply the verifier sends notices, each of which is
 * the byte DEADLINE_NOTICE and an int64_t: the time on clock_steady_ms() by which it will be done.
 */
#ifndef COMMON_CORE_VERIFIER_PROTOCOL_H
#define COMMON_CORE_VERIFIER_PROTOCOL_H

#include "common/core/frame.h"

#define DEFAULT_CONFIG_PATH "/etc/security/k8s_oidc.yaml"
#define VERIFIER_NAME "pam-k8s-oidc-verify"
#define HELPER_NAME "pam-k8s-oidc-fetch"

/* The verifier's one argument. Only the `ok` of the first two allows a login. */
#define TASK_DECIDE "decide"                 /* judge REQUEST_TOKEN */
#define TASK_USE_SESSION "use-session"       /* judge the identity of the session that the application is in */
#define TASK_LOOK_UP "look-up"               /* refuse as `no-role` unless some role could open the account */
#define TASK_BROWSER_START "browser-start"   /* get a link and a code for the person */
#define TASK_BROWSER_WAIT "browser-wait"     /* wait for their approval, and return the id_token */
#define TASK_CREATE_ACCOUNT "create-account" /* make the account of an earlier REPLY_NEW_ACCOUNT */
#define TASK_OPEN_SESSION "open-session"     /* record a decision's REPLY_SESSION, and return it completed */
#define TASK_CLOSE_SESSION "close-session"   /* record the end of that completed one */

#define CANNOT_CHECK "this host cannot check the login now; its log says why"

enum {
    DEADLINE_NOTICE = '@',
    DEADLINE_NOTICE_BYTES = 1 + sizeof(int64_t),
    MAX_DEADLINE_NOTICES = 64, /* so that the end cannot be put off for ever */
};

/* A flag is true if its field is there. */
enum verifier_tag {
    REQUEST_CONFIG,
    REQUEST_HELPER,
    REQUEST_ACCOUNT,
    REQUEST_SERVICE,
    REQUEST_TOKEN,
    REQUEST_CUT_AT,       /* see struct authtok */
    REQUEST_DEBUG,        /* a flag: send REPLY_TRACE */
    REQUEST_FROM_SSHD,    /* a flag: send REPLY_MAY_OPEN */
    REQUEST_FROM_BROWSER, /* a flag: the token is from browser sign-in */
    REQUEST_DEVICE,       /* the issuer for browser sign-in */
    REQUEST_DEVICE_CODE,  /* an earlier REPLY_DEVICE_CODE */
    REQUEST_RHOST,
    REQUEST_SSH_CONNECTION, /* sshd's variable of that name */

    /* These may hold anything that a token or a server sent. */
    REPLY_REASON,     /* by name */
    REPLY_DETAIL,     /* for the log */
    REPLY_MESSAGE,    /* for the client */
    REPLY_TRACE,      /* a list: a step, its detail, the next step, ... */
    REPLY_HAS_CONFIG, /* a flag: the config could be read */
    REPLY_MAY_OPEN,   /* a flag: some role could open this account */
    REPLY_VERIFIED,   /* a flag: the token's values below can be believed */
    REPLY_SOURCE,
    REPLY_USERNAME,
    REPLY_ISS,
    REPLY_SUB,
    REPLY_ROLES,
    REPLY_UNANSWERED,
    REPLY_JTI,
    REPLY_POD,
    REPLY_RUN,
    REPLY_GROUPS, /* a list */
    REPLY_LINK,
    REPLY_USER_CODE,
    REPLY_QR_CODE,
    REPLY_DEVICE_CODE, /* with all else that TASK_BROWSER_WAIT needs; the module does not read it */
    REPLY_TOKEN,
    REPLY_TOKEN_ID,
    REPLY_SESSION_ID, /* of the session that TASK_USE_SESSION found */
    REPLY_LOG_LINE,   /* `key=value` pairs about a session or a new account */

    /* The module does not read these. It sends them back under the same tag. */
    REPLY_SESSION,
    REPLY_NEW_ACCOUNT, /* is there if the login is allowed, and its account has yet to be made */
    VERIFIER_TAGS,
};

_Static_assert((int)VERIFIER_TAGS <= (int)FRAME_TAGS, "a frame must hold every tag");

#endif
