/* The P-256 key of a bound sign-in. */
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>

#include "cli/tokens/sign_in.h"
#include "common/oidc/bound.h"
#include "common/util/digest.h"

#define CURVE "P-256"

enum {
    NUMBER_BYTES = 32, /* of the private number, and of each half of a signature */
    MAX_DER_BYTES = 72,
};

static bool export_pair(EVP_PKEY *key, struct key_pair *out)
{
    unsigned char *point = xalloc(NONCE_KEY_BYTES + 1), *number = xalloc(NUMBER_BYTES + 1);
    BIGNUM *private_number = NULL;
    size_t point_size = 0;

    if (EVP_PKEY_set_utf8_string_param(key, OSSL_PKEY_PARAM_EC_POINT_CONVERSION_FORMAT, "compressed") != 1 ||
        EVP_PKEY_get_octet_string_param(key, OSSL_PKEY_PARAM_PUB_KEY, point, NONCE_KEY_BYTES, &point_size) != 1 ||
        EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_PRIV_KEY, &private_number) != 1)
        return false;

    int number_size = BN_bn2binpad(private_number, number, NUMBER_BYTES);
    BN_clear_free(private_number);
    out->private_key = base64url_encode((struct bytes){.data = (char *)number, .size = NUMBER_BYTES});
    out->public_key = (struct bytes){.data = (char *)point, .size = point_size};
    return number_size == NUMBER_BYTES && point_size == NONCE_KEY_BYTES;
}

bool key_pair_make(struct error *error, struct key_pair *out)
{
    if (!crypto_start(error))
        return false;

    EVP_PKEY *key = EVP_EC_gen(CURVE);
    bool is_made = key && export_pair(key, out);
    EVP_PKEY_free(key);
    if (!is_made)
        return FAIL(error, REASON_UNAVAILABLE, "OpenSSL cannot make a P-256 key; check the system's openssl.cnf");
    return true;
}

static EVP_PKEY *import_private(struct bytes number)
{
    BIGNUM *private_number = BN_bin2bn((const unsigned char *)number.data, (int)number.size, BN_secure_new());
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
    OSSL_PARAM *parameters = NULL;
    EVP_PKEY *key = NULL;

    if (OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, CURVE, 0) &&
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_PRIV_KEY, private_number))
        parameters = OSSL_PARAM_BLD_to_param(builder);
    if (parameters && context && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_KEYPAIR, parameters);
    EVP_PKEY_CTX_free(context);
    OSSL_PARAM_free(parameters);
    OSSL_PARAM_BLD_free(builder);
    BN_clear_free(private_number);
    return key;
}

/* OpenSSL gives DER, and a JWS has R and S side by side. */
static const char *encode_signature(const unsigned char *der, size_t size)
{
    ECDSA_SIG *signature = d2i_ECDSA_SIG(NULL, &der, (long)size);
    unsigned char raw[2 * NUMBER_BYTES];

    if (!signature)
        return NULL;
    BN_bn2binpad(ECDSA_SIG_get0_r(signature), raw, NUMBER_BYTES);
    BN_bn2binpad(ECDSA_SIG_get0_s(signature), raw + NUMBER_BYTES, NUMBER_BYTES);
    ECDSA_SIG_free(signature);
    return base64url_encode((struct bytes){.data = (char *)raw, .size = sizeof(raw)});
}

static const char *sign(EVP_PKEY *key, const char *message)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    unsigned char der[MAX_DER_BYTES];
    size_t size = sizeof(der);
    bool is_signed = EVP_DigestSignInit_ex(context, NULL, "SHA256", NULL, NULL, key, NULL) == 1 &&
                     EVP_DigestSign(context, der, &size, (const unsigned char *)message, strlen(message)) == 1;

    EVP_MD_CTX_free(context);
    if (!is_signed)
        return NULL;
    return encode_signature(der, size);
}

const char *key_bind(struct error *error, const char *private_key, const char *token, const char *sign_in,
                     const char *audience)
{
    const char *message = xformat("%s~%s~%s", token, sign_in ? sign_in : "", base64url_encode(bytes_of(audience)));
    struct bytes number;

    if (!base64url_decode(bytes_of(private_key), &number) || number.size != NUMBER_BYTES) {
        error_set(error, REASON_CONFIG, "the key of your sign-in is damaged");
        error_advise(error, "run: pam-k8s-oidc login");
        return NULL;
    }
    if (!crypto_start(error))
        return NULL;

    EVP_PKEY *key = import_private(number);
    const char *signature = NULL;
    if (key)
        signature = sign(key, message);
    EVP_PKEY_free(key);
    if (signature)
        return xformat("%s~%s", message, signature);
    error_set(error, REASON_UNAVAILABLE, "OpenSSL cannot sign with ES256; check the system's openssl.cnf");
    return NULL;
}
