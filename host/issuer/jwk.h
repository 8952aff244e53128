/* One public key, as JSON (RFC 7517) and as OpenSSL's.  */
#ifndef HOST_ISSUER_JWK_H
#define HOST_ISSUER_JWK_H

#include <openssl/types.h>

#include "common/oidc/algorithm.h"
#include "common/util/json.h"

struct key {
    EVP_PKEY *public_key;          /* the arena frees it */
    const struct algorithm *curve; /* the algorithm of its curve; NULL for RSA */
    const char *algorithm;         /* its `alg`, or NULL */
};

/* Returns why the key cannot verify signatures here, or NULL if it can. */
const char *jwk_import(const json_t *jwk, struct key *out);

/* A key from a point on this curve, in the form of SEC 1. False if it is no such point. */
bool jwk_import_point(const struct algorithm *curve, struct bytes point, struct key *out);

/* Whether the algorithm fits the key's type, curve and `alg`. */
bool jwk_fits(const struct key *key, const struct algorithm *algorithm);

/* Whether the signature is this key's, by an algorithm that fits it. */
bool jwk_verifies(const struct key *key, const struct algorithm *algorithm, struct bytes message,
                  struct bytes signature);

#endif
