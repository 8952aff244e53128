#ifndef COMMON_BASE_DIGEST_H
#define COMMON_BASE_DIGEST_H

#include "common/base/bytes.h"

/* Call before any use of OpenSSL, which otherwise starts itself, ignores a failure to, and crashes later. */
bool crypto_start(struct job *job);

/* Each leaves the host's OpenSSL error queue as it found it. */
bool sha256(struct job *job, struct bytes input, struct bytes *digest);
const char *sha256_hex(struct job *job, struct bytes input); /* NULL on failure */
bool hmac_sha256(struct job *job, struct bytes key, struct bytes input, struct bytes *digest);

#endif
