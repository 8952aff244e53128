/* The signature algorithms that exist here. HMAC and "none" do not, so no config can turn them on. */
#ifndef COMMON_OIDC_ALGORITHM_H
#define COMMON_OIDC_ALGORITHM_H

#include "common/util/list.h"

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

#endif
