/* A key set: a JSON object whose "keys" is an array of JWKs.  */
#ifndef HOST_ISSUER_JWKS_H
#define HOST_ISSUER_JWKS_H

#include "common/oidc/jws.h"
#include "common/util/json.h"

/* A new set of only the usable keys. With none, fails with `reason`, and says what `origin` lacked. */
const json_t *jwks_usable(struct error *error, const json_t *set, enum reason reason, const char *origin);

size_t jwks_count(const json_t *set);

/*
 * Tries the keys that have the token's `kid`, or all if it has none, importing no others. Fails as
 * `algorithm` if the token names a key that its algorithm does not fit, and otherwise as `signature`.
 */
bool jwks_verify(struct error *error, const json_t *set, const struct jws *jws);

#endif
