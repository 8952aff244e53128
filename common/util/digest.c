/* Starting OpenSSL, and SHA-256. */
#include "common/util/digest.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>

/* Exits if memory runs out. Otherwise OpenSSL would report that as a bad key or a bad signature. */
static void *reallocate(void *old, size_t size, const char *file, int line)
{
    void *memory = realloc(old, size ? size : 1);

    (void)file, (void)line;
    if (!memory)
        out_of_memory();
    return memory;
}

static void *allocate(size_t size, const char *file, int line)
{
    return reallocate(NULL, size, file, line);
}

bool crypto_start(struct error *error)
{
    /* Nothing here uses its error strings or its old tables of algorithms, which take a sixth of a login to load. */
    const uint64_t lean = OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS | OPENSSL_INIT_NO_ADD_ALL_CIPHERS |
                          OPENSSL_INIT_NO_ADD_ALL_DIGESTS | OPENSSL_INIT_NO_ATEXIT;

    CRYPTO_set_mem_functions(allocate, reallocate, NULL);
    if (OPENSSL_init_crypto(lean | OPENSSL_INIT_LOAD_CONFIG, NULL) != 1)
        return FAIL(error, REASON_UNAVAILABLE, "OpenSSL cannot start; check the system's openssl.cnf");
    return true;
}

bool sha256(struct error *error, struct bytes input, struct bytes *digest)
{
    unsigned char *out = xalloc(SHA256_DIGEST_LENGTH + 1);

    *digest = (struct bytes){.data = (char *)out, .size = SHA256_DIGEST_LENGTH};
    if (!crypto_start(error))
        return false;
    if (EVP_Q_digest(NULL, "SHA256", NULL, input.data, input.size, out, NULL) != 1)
        return FAIL(error, REASON_UNAVAILABLE, "OpenSSL cannot compute SHA-256; check the system's openssl.cnf");
    return true;
}

const char *sha256_hex(struct error *error, struct bytes input)
{
    char *text = xalloc(2 * SHA256_DIGEST_LENGTH + 1);
    struct bytes digest;

    if (!sha256(error, input, &digest))
        return NULL;
    for (size_t i = 0; i < digest.size; i++)
        snprintf(text + 2 * i, 3, "%02x", (unsigned char)digest.data[i]);
    return text;
}
