/* A JWS whose payload is a set of claims, with the registered ones checked for type. Still not trusted. */
#ifndef COMMON_OIDC_TOKEN_H
#define COMMON_OIDC_TOKEN_H

#include <stdint.h>

#include "common/oidc/jws.h"
#include "common/util/json.h"

enum {
    CLOCK_SKEW = 60,    /* seconds by which `nbf` and `iat` may be ahead */
    FRESH_SECONDS = 10, /* with no more than this left, a client gets a new token, as kubectl does */
};

/* Whole seconds since 1970, clamped to what a date can show. */
struct date {
    bool present;
    int64_t seconds;
};

struct token {
    struct jws jws;
    const json_t *claims;
    const char *issuer;
    struct list audiences;
    struct date expires, not_before, issued;
};

/* Fails as `malformed` or `too-large`. Members that were read before a failure stay set, for the audit line. */
bool token_parse(struct error *error, const char *text, struct token *out);

/* The same for claims alone. Its `jws` stays empty. */
bool token_from_claims(struct error *error, const json_t *claims, struct token *out);

bool token_has_expired(const struct token *token, int64_t now);

/* Checks exp, nbf, iat and, unless `max_lifetime` is 0, the lifetime. */
bool token_check_dates(struct error *error, const struct token *token, int64_t now, int64_t max_lifetime);

/* The claim with this literal name or, if it starts with "/", at this JSON Pointer. NULL if missing or null. */
const json_t *token_claim(const json_t *claims, const char *name);

/* What the audit line and the client are told about a token. */

enum {
    SUMMARY_ISS,
    SUMMARY_SUB,
    SUMMARY_JTI,
    SUMMARY_POD,
    SUMMARY_RUN,
    SUMMARY_CLAIMS,
};

struct token_summary {
    const char *claims[SUMMARY_CLAIMS]; /* each may be NULL */
    bool expired;
};

/* Also works on a token that token_parse() has refused. */
struct token_summary token_summarize(const struct token *token, int64_t now);

#endif
