#include "common/base/digest.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>

bool crypto_start(struct job *job)
{
    return (OSSL_LIB_CTX_get0_global_default() && OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, NULL) == 1) ||
           FAIL(job, REASON_UNAVAILABLE,
                "OpenSSL cannot start: it is out of memory, or the system's openssl.cnf is broken");
}

/* A plain digest if there is no key. */
static bool compute(struct job *job, const struct bytes *key, struct bytes input, struct bytes *digest)
{
    unsigned char *out = job_alloc(job, SHA256_DIGEST_LENGTH + 1);

    if (!out || !crypto_start(job))
        return false;
    ERR_set_mark();
    bool ok = key ? EVP_Q_mac(NULL, "HMAC", NULL, "SHA256", NULL, key->data, key->size,
                              (const unsigned char *)input.data, input.size, out, SHA256_DIGEST_LENGTH, NULL) != NULL
                  : EVP_Q_digest(NULL, "SHA256", NULL, input.data, input.size, out, NULL) == 1;
    ERR_pop_to_mark();

    *digest = (struct bytes){(char *)out, SHA256_DIGEST_LENGTH};
    return ok || FAIL(job, REASON_UNAVAILABLE, "OpenSSL cannot compute SHA-256");
}

bool sha256(struct job *job, struct bytes input, struct bytes *digest)
{
    return compute(job, NULL, input, digest);
}

bool hmac_sha256(struct job *job, struct bytes key, struct bytes input, struct bytes *digest)
{
    return compute(job, &key, input, digest);
}

const char *sha256_hex(struct job *job, struct bytes input)
{
    struct bytes digest;
    char *text = job_alloc(job, 2 * SHA256_DIGEST_LENGTH + 1);

    if (!text || !sha256(job, input, &digest))
        return NULL;
    for (size_t i = 0; i < digest.size; i++)
        snprintf(text + 2 * i, 3, "%02x", (unsigned char)digest.data[i]);
    return text;
}
