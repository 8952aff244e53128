/* Why a login ended as it did. The names are part of the audit line and of `explain --json`. */
#ifndef COMMON_NOLIBS_REASON_H
#define COMMON_NOLIBS_REASON_H

enum reason {
    REASON_UNAVAILABLE, /* first, so that zeroed memory refuses */
    REASON_CONFIG,
    REASON_NOT_A_TOKEN,
    REASON_TRUNCATED,
    REASON_TOO_LARGE,
    REASON_MALFORMED,
    REASON_UNKNOWN_ISSUER,
    REASON_AUDIENCE,
    REASON_ALGORITHM,
    REASON_SIGNATURE,
    REASON_EXPIRED,
    REASON_NOT_YET_VALID,
    REASON_LIFETIME,
    REASON_CLAIM,
    REASON_BINDING,
    REASON_USERNAME,
    REASON_GROUPS,
    REASON_REJECTED_BY_CLUSTER,
    REASON_DENIED,
    REASON_NO_ROLE,
    REASON_REPLAYED,
    REASON_OK, /* last */
};

const char *reason_name(enum reason reason);

/* REASON_UNAVAILABLE for NULL, or for a name that is unknown. */
enum reason reason_by_name(const char *name);

#endif
