/* The signature algorithms, and a compact JWS (RFC 7515) that is taken apart strictly but not trusted yet. */
#ifndef COMMON_OIDC_JWS_H
#define COMMON_OIDC_JWS_H

#include "common/util/bytes.h"
#include "common/util/error.h"
#include "common/util/list.h"

/* HMAC and "none" are not implemented, so no config can turn them on. */
enum scheme {
    SCHEME_PKCS1,
    SCHEME_PSS,
    SCHEME_ECDSA,
    SCHEME_EDDSA,
};

struct algorithm {
    const char *name;
    enum scheme scheme;
    const char *digest; /* OpenSSL's name; NULL for EdDSA */
    const char *curve;  /* a JWK's `crv`; NULL for RSA */
    size_t field_size;  /* of a coordinate and of half a signature; 0 for RSA */
};

/* NULL if there is none by that name. */
const struct algorithm *algorithm_find(const char *name);

/* The one algorithm for a curve, or NULL. */
const struct algorithm *algorithm_for_curve(const char *curve);

struct list algorithm_names(void);

struct jws {
    const char *text;         /* only base64url digits and two dots */
    struct bytes signed_part; /* "header.payload", within `text` */
    struct bytes payload, signature;
    const char *algorithm;
    const char *key_id; /* or NULL */
};

/*
 * All that root does to a token that has not verified. It checks for three pieces of base64url and decodes the
 * signature, but reads neither the header nor the payload. Fails as `malformed` or `too-large`.
 */
bool jws_split(struct error *error, const char *text, struct jws *out);

/* The same, and decodes header and payload. It keeps `alg` and `kid`, and ignores keys and URLs in the header. */
bool jws_parse(struct error *error, const char *text, struct jws *out);

/* Whether the signature is as long as its algorithm's usually are. */
bool jws_looks_whole(const struct jws *jws);

#endif
