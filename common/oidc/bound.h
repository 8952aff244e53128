/*
 * The format of a bound token, TOKEN~SIGN_IN~AUDIENCE~SIGNATURE, and of the nonce that names its key. doc/security.md
 * describes both. Nothing here checks a signature. sent_token_split() parses no JSON.
 */
#ifndef COMMON_OIDC_BOUND_H
#define COMMON_OIDC_BOUND_H

#include "common/oidc/token.h"

#define NONCE_PREFIX "pamkey."
#define SSH_SCHEME "ssh://"

enum {
    NONCE_KEY_BYTES = 33,                   /* a compressed point of P-256 */
    MAX_NONCE_AHEAD = 10 * 60,              /* seconds by which the nonce's time may be after its token's `iat` */
    DEFAULT_MAX_SIGN_IN_AGE = 24 * 60 * 60, /* seconds */
};

/* What a client sends. A bare token has only `jws`. */
struct sent_token {
    struct jws jws; /* of TOKEN, by jws_split() */
    bool is_bound;
    const char *sign_in;              /* may be empty */
    const char *audience, *signature; /* both still in base64url */
    struct bytes signed_part;         /* all before the last "~" */
};

/* Takes a bare or a bound token apart. Fails as `too-large`, `malformed` or `truncated`. */
bool sent_token_split(struct error *error, const char *text, struct sent_token *out);

/* The same, but TOKEN is read by jws_parse(). */
bool sent_token_parse(struct error *error, const char *text, struct sent_token *out);

struct key_nonce {
    struct bytes key; /* NONCE_KEY_BYTES */
    int64_t time;     /* seconds since 1970 */
};

/* The claim `nonce` if it starts with NONCE_PREFIX, whatever follows. Otherwise NULL. */
const char *key_nonce_find(const json_t *claims);

/* False unless the text is exactly what key_nonce_format() makes. The text may be NULL. */
bool key_nonce_parse(const char *text, struct key_nonce *out);
const char *key_nonce_format(struct key_nonce nonce);

/* The sign-in's time: the earlier of the nonce's time and the `iat` of the token that has the nonce. */
int64_t key_nonce_sign_in_time(struct key_nonce nonce, const struct token *token);

#endif
