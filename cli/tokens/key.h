/* The P-256 key of a bound sign-in. It is kept with the refresh token, and never leaves this machine. */
#ifndef CLI_TOKENS_KEY_H
#define CLI_TOKENS_KEY_H

#include "common/util/bytes.h"
#include "common/util/error.h"

struct key_pair {
    const char *private_key; /* the private number in base64url, as the `d` of a JWK */
    struct bytes public_key; /* the compressed point */
};

bool key_pair_make(struct error *error, struct key_pair *out);

/* Returns TOKEN~SIGN_IN~AUDIENCE~SIGNATURE. `sign_in` is NULL if the token has the nonce itself. */
const char *key_bind(struct error *error, const char *private_key, const char *token, const char *sign_in,
                     const char *audience);

#endif
