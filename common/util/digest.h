/* Starting OpenSSL, and SHA-256. */
#ifndef COMMON_UTIL_DIGEST_H
#define COMMON_UTIL_DIGEST_H

#include "common/util/bytes.h"
#include "common/util/error.h"

/* Call this before any use of OpenSSL. It reads the system's openssl.cnf, so the system's crypto policy holds. */
bool crypto_start(struct error *error);

bool sha256(struct error *error, struct bytes input, struct bytes *digest);
const char *sha256_hex(struct error *error, struct bytes input);

#endif
