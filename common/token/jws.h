/* A compact JWS (RFC 7515), taken apart strictly. Nothing in it is trusted yet. */
#ifndef COMMON_TOKEN_JWS_H
#define COMMON_TOKEN_JWS_H

#include "common/base/bytes.h"

struct jws {
    const char *text;         /* only base64url digits and two dots */
    struct bytes signed_part; /* "header.payload", within `text` */
    struct bytes payload, signature;
    const char *algorithm;
    const char *key_id; /* or NULL */
};

/* Fails as `too-large` past MAX_TOKEN_BYTES. */
bool jws_check_size(struct job *job, size_t size);

/* Fails as `malformed` or `too-large`. Reads only `alg` and `kid`: keys and URLs in the header are ignored. */
bool jws_parse(struct job *job, const char *text, struct jws *out);

/* Whether the signature is as long as its algorithm's usually are. */
bool jws_looks_whole(const struct jws *jws);

#endif
