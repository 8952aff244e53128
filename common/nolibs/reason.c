/* Why a login ended as it did. */
#include "common/nolibs/reason.h"

#include "common/nolibs/ascii.h"

const char *reason_name(enum reason reason)
{
    static const char *const names[] = {
        [REASON_UNAVAILABLE] = "unavailable",
        [REASON_CONFIG] = "config",
        [REASON_NOT_A_TOKEN] = "not-a-token",
        [REASON_TRUNCATED] = "truncated",
        [REASON_TOO_LARGE] = "too-large",
        [REASON_MALFORMED] = "malformed",
        [REASON_UNKNOWN_ISSUER] = "unknown-issuer",
        [REASON_AUDIENCE] = "audience",
        [REASON_ALGORITHM] = "algorithm",
        [REASON_SIGNATURE] = "signature",
        [REASON_EXPIRED] = "expired",
        [REASON_NOT_YET_VALID] = "not-yet-valid",
        [REASON_LIFETIME] = "lifetime",
        [REASON_CLAIM] = "claim",
        [REASON_BINDING] = "binding",
        [REASON_USERNAME] = "username",
        [REASON_GROUPS] = "groups",
        [REASON_REJECTED_BY_CLUSTER] = "rejected-by-cluster",
        [REASON_DENIED] = "denied",
        [REASON_NO_ROLE] = "no-role",
        [REASON_REPLAYED] = "replayed",
        [REASON_OK] = "ok",
    };

    return names[reason];
}

enum reason reason_by_name(const char *name)
{
    enum reason reason = REASON_OK;

    while (reason != REASON_UNAVAILABLE && !text_is(reason_name(reason), name))
        reason--;
    return reason;
}
