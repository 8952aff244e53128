/* The OAuth device grant (RFC 8628) with PKCE, for a host and for a client. */
#ifndef COMMON_OIDC_DEVICE_GRANT_H
#define COMMON_OIDC_DEVICE_GRANT_H

#include "common/oidc/oauth.h"

enum {
    DEVICE_WAIT_MS = 100 * 1000, /* within sshd's LoginGraceTime of two minutes */
    DEVICE_STEP_MS = 5 * 1000,   /* the default interval, and what `slow_down` adds to it */
};

struct device_grant {
    struct oauth_client client;
    int64_t timeout_ms;
    const char *token_url, *device_code, *code_verifier;
    int64_t interval_ms, expires_ms; /* expires_ms is on clock_steady_ms() */
    struct reply reply;              /* the latest */

    /* For the person. Both are printable ASCII, whatever the provider sent. */
    const char *link, *user_code;
};

enum poll_result {
    POLL_ENDED,   /* with the id_token, or with an error */
    POLL_PENDING, /* the person has not answered yet */
    POLL_OUTAGE,  /* an error that says nothing about the sign-in */
};

/* Asks for a code. `grant` has its client and timeout already, and `scope` is encoded. */
bool device_ask(struct error *error, const char *url, const char *scope, struct device_grant *grant);

/* Reads the issuer's reply to the request for a code. */
bool device_read_code(struct error *error, const json_t *reply, struct device_grant *grant);

/* Asks once whether the person has approved. If so, `*tokens` is the reply, which has an id_token. */
enum poll_result device_poll(struct error *error, struct deadline deadline, struct device_grant *grant,
                             const json_t **tokens);

/* Calls device_poll() until the tokens come, the code expires or `limit_ms` is over. */
const json_t *device_wait_for(struct error *error, struct device_grant *grant, int64_t limit_ms);

#endif
