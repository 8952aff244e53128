/* Key sets and their keys (RFC 7517), and checking a signature with one. */
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>
#include <openssl/rsa.h>
#include <openssl/x509.h>
#include <string.h>

#include "common/nolibs/bounds.h"
#include "common/util/digest.h"
#include "common/util/text.h"
#include "host/issuer/issuer.h"

enum {
    MIN_RSA_BITS = 2048,
    MAX_RSA_BITS = 16384,
    MAX_EXPONENT_BITS = 32,
};

#define WRONG_KTY "its \"kty\" is not its certificate's"

/* What try_keys() saw, to explain why no key verified a token. */
struct key_search {
    const char *unusable;  /* why a key with the token's `kid` was skipped */
    bool imported;         /* some such key was usable */
    bool fitted;           /* some such key also fitted the token's algorithm */
    struct list other_ids; /* the `kid` of each other key */
};

static bool decode(const json_t *value, struct bytes *out)
{
    return json_is_string(value) && base64_decode(json_string_value(value), json_string_length(value), out);
}

static EVP_PKEY *from_parameters(const char *type, OSSL_PARAM *parameters)
{
    EVP_PKEY *key = NULL;

    if (!parameters)
        return NULL;

    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, type, NULL);
    if (context && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, parameters);
    EVP_PKEY_CTX_free(context);
    return key;
}

static BIGNUM *read_number(const json_t *jwk, const char *name)
{
    struct bytes bytes;

    if (!decode(json_object_get(jwk, name), &bytes))
        return NULL;
    return BN_bin2bn((const unsigned char *)bytes.data, (int)bytes.size, NULL);
}

static EVP_PKEY *import_rsa(const json_t *jwk)
{
    BIGNUM *modulus = read_number(jwk, "n"), *exponent = read_number(jwk, "e");
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    OSSL_PARAM *parameters = NULL;

    if (modulus && exponent && OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus) &&
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent))
        parameters = OSSL_PARAM_BLD_to_param(builder);

    EVP_PKEY *key = from_parameters("RSA", parameters);
    OSSL_PARAM_free(parameters);
    OSSL_PARAM_BLD_free(builder);
    BN_free(exponent);
    BN_free(modulus);
    return key;
}

/* OpenSSL refuses a point that is not on the curve. */
static EVP_PKEY *import_point(const struct algorithm *curve, struct bytes point)
{
    return from_parameters(
        "EC", (OSSL_PARAM[]){
                  OSSL_PARAM_construct_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, (char *)curve->curve, 0),
                  OSSL_PARAM_construct_octet_string(OSSL_PKEY_PARAM_PUB_KEY, (char *)point.data, point.size),
                  OSSL_PARAM_construct_end(),
              });
}

static EVP_PKEY *import_curve(const json_t *jwk, enum scheme scheme)
{
    const struct algorithm *curve = algorithm_for_curve(json_text(jwk, "crv"));
    struct buffer point = {0};
    struct bytes x, y;

    if (!curve || curve->scheme != scheme)
        return NULL;
    if (!decode(json_object_get(jwk, "x"), &x) || x.size != curve->field_size)
        return NULL;
    if (scheme == SCHEME_EDDSA)
        return EVP_PKEY_new_raw_public_key_ex(NULL, "ED25519", NULL, (const unsigned char *)x.data, x.size);
    if (!decode(json_object_get(jwk, "y"), &y) || y.size != curve->field_size)
        return NULL;
    buffer_add(&point, &(char){POINT_CONVERSION_UNCOMPRESSED}, 1);
    buffer_add(&point, x.data, x.size);
    buffer_add(&point, y.data, y.size);
    return import_point(curve, buffer_bytes(&point));
}

/* The certificate is only a wrapper: trust in the key comes from where the set was found. */
static EVP_PKEY *import_certificate(const json_t *jwk)
{
    struct bytes der;

    if (!decode(json_array_get(json_object_get(jwk, "x5c"), 0), &der))
        return NULL;

    const unsigned char *cursor = (const unsigned char *)der.data;
    X509 *certificate = d2i_X509(NULL, &cursor, (long)der.size);
    if (!certificate)
        return NULL;

    EVP_PKEY *key = X509_get_pubkey(certificate);
    X509_free(certificate);
    return key;
}

/* A key without `use` and `key_ops` may be used for anything. */
static bool is_for_signatures(const json_t *jwk)
{
    const json_t *operations = json_object_get(jwk, "key_ops");
    const char *use = json_text(jwk, "use");
    struct list allowed = {0};

    if (use && *use && !text_is(use, "sig"))
        return false;
    if (json_is_absent(operations))
        return true;
    return json_to_list(operations, &allowed) && list_has(&allowed, "verify");
}

/* This function and the next two return why the key cannot be used, or NULL. */
static const char *check_rsa(const EVP_PKEY *key)
{
    BIGNUM *exponent = NULL;
    int bits = EVP_PKEY_get_bits(key);

    /* With an exponent of 1, anyone can sign. */
    bool sound = EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_RSA_E, &exponent) == 1 && BN_is_odd(exponent) &&
                 !BN_is_one(exponent) && BN_num_bits(exponent) <= MAX_EXPONENT_BITS;
    BN_free(exponent);
    if (bits < MIN_RSA_BITS || bits > MAX_RSA_BITS)
        return "an RSA key needs 2048 to 16384 bits";
    if (!sound)
        return "its RSA exponent is even, 1 or too large";
    return NULL;
}

/* Asks OpenSSL what the key is, so that a certificate is held to the same rules as bare numbers. */
static const char *classify(struct key *key, const char *type)
{
    char group[64];
    const char *actual = "OKP";

    if (EVP_PKEY_is_a(key->public_key, "RSA")) {
        if (type && !text_is(type, "RSA"))
            return WRONG_KTY;
        return check_rsa(key->public_key);
    }
    if (EVP_PKEY_is_a(key->public_key, "ED25519")) {
        key->curve = algorithm_find("EdDSA");
    } else if (EVP_PKEY_is_a(key->public_key, "EC") &&
               EVP_PKEY_get_group_name(key->public_key, group, sizeof(group), NULL) == 1) {
        key->curve = algorithm_for_curve(EC_curve_nid2nist(OBJ_sn2nid(group)));
        actual = "EC";
    }
    if (!key->curve)
        return "its type or curve is not supported";
    if (type && !text_is(type, actual))
        return WRONG_KTY;
    return NULL;
}

static const char *check_purpose(const json_t *jwk)
{
    static const char *const strings[] = {"kty", "kid", "use", "alg"};

    for (size_t i = 0; i < COUNT(strings); i++)
        if (!json_is_absent(json_object_get(jwk, strings[i])) && !json_text(jwk, strings[i]))
            return "its \"kty\", \"kid\", \"use\" or \"alg\" is not a string";
    if (!is_for_signatures(jwk))
        return "its \"use\" or \"key_ops\" is not for signatures";
    if (json_object_get(jwk, "d"))
        return "its private half is published";
    return NULL;
}

static void release_key(void *key)
{
    EVP_PKEY_free(key);
}

const char *jwk_import(const json_t *jwk, struct key *out)
{
    const char *type = json_text(jwk, "kty"), *algorithm = json_text(jwk, "alg"), *problem = check_purpose(jwk);
    EVP_PKEY *key = NULL;

    if (problem)
        return problem;
    if (!json_object_get(jwk, "n") && !json_object_get(jwk, "x"))
        key = import_certificate(jwk);
    else if (text_is(type, "RSA"))
        key = import_rsa(jwk);
    else if (text_is(type, "EC"))
        key = import_curve(jwk, SCHEME_ECDSA);
    else if (text_is(type, "OKP"))
        key = import_curve(jwk, SCHEME_EDDSA);
    if (!key)
        return "it is not a valid RSA, P-256, P-384, P-521 or Ed25519 public key";

    arena_defer(release_key, key);
    *out = (struct key){.public_key = key};
    if (algorithm && *algorithm)
        out->algorithm = algorithm;
    problem = classify(out, type);
    if (problem)
        return problem;
    if (!out->algorithm)
        return NULL;

    const struct algorithm *named = algorithm_find(algorithm);
    if (!named || !jwk_fits(out, named))
        return "its \"alg\" is not a signature algorithm for such a key";
    return NULL;
}

bool jwk_import_point(const struct algorithm *curve, struct bytes point, struct key *out)
{
    *out = (struct key){.public_key = import_point(curve, point), .curve = curve};
    arena_defer(release_key, out->public_key);
    return out->public_key != NULL;
}

bool jwk_fits(const struct key *key, const struct algorithm *algorithm)
{
    if (key->curve && key->curve != algorithm)
        return false;
    if (!key->curve && algorithm->curve) /* an RSA key */
        return false;
    return !key->algorithm || text_is(key->algorithm, algorithm->name);
}

/* JWS has R and S side by side; OpenSSL wants DER. Returns the length, or 0. The caller frees `*der`. */
static size_t ecdsa_to_der(const unsigned char *raw, int half, unsigned char **der)
{
    BIGNUM *r = BN_bin2bn(raw, half, NULL), *s = BN_bin2bn(raw + half, half, NULL);
    ECDSA_SIG *signature = ECDSA_SIG_new();

    ECDSA_SIG_set0(signature, r, s);

    int size = i2d_ECDSA_SIG(signature, der);
    ECDSA_SIG_free(signature);
    return size > 0 ? (size_t)size : 0;
}

static size_t signature_size(const struct key *key, const struct algorithm *algorithm)
{
    if (key->curve)
        return 2 * algorithm->field_size;
    return (size_t)EVP_PKEY_get_size(key->public_key);
}

/* `signature` is in OpenSSL's form. */
static bool digest_verifies(EVP_MD_CTX *context, const struct key *key, const struct algorithm *algorithm,
                            struct bytes message, const unsigned char *signature, size_t size)
{
    EVP_PKEY_CTX *settings = NULL;

    if (size == 0)
        return false;
    if (EVP_DigestVerifyInit_ex(context, &settings, algorithm->digest, NULL, NULL, key->public_key, NULL) != 1)
        return false;
    if (algorithm->scheme == SCHEME_PSS) {
        if (EVP_PKEY_CTX_set_rsa_padding(settings, RSA_PKCS1_PSS_PADDING) <= 0)
            return false;
        /* The salt may have any length, as kube-apiserver allows. */
        if (EVP_PKEY_CTX_set_rsa_pss_saltlen(settings, RSA_PSS_SALTLEN_AUTO) <= 0)
            return false;
    }
    return EVP_DigestVerify(context, signature, size, (const unsigned char *)message.data, message.size) == 1;
}

/* OpenSSL's deprecated RSA calls would be faster, but they skip the providers of the system's crypto policy. */
bool jwk_verifies(const struct key *key, const struct algorithm *algorithm, struct bytes message,
                  struct bytes signature)
{
    const unsigned char *bytes = (const unsigned char *)signature.data;
    size_t size = signature.size;
    unsigned char *der = NULL;

    if (!jwk_fits(key, algorithm))
        return false;
    if (size != signature_size(key, algorithm))
        return false;
    if (algorithm->scheme == SCHEME_ECDSA) {
        size = ecdsa_to_der(bytes, (int)algorithm->field_size, &der);
        bytes = der;
    }

    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool verified = digest_verifies(context, key, algorithm, message, bytes, size);
    EVP_MD_CTX_free(context);
    OPENSSL_free(der);
    return verified;
}

/* Key sets */

size_t jwks_count(const json_t *set)
{
    return json_array_size(json_object_get(set, "keys"));
}

const json_t *jwks_usable(struct error *error, const json_t *set, enum reason reason, const char *origin)
{
    const json_t *keys = json_object_get(set, "keys");
    const char *why = "it has no \"keys\"";
    json_t *usable = json_pack("{s:[]}", "keys");

    if (!crypto_start(error))
        return NULL;
    if (jwks_count(set) > MAX_KEYS) {
        error_set(error, reason, "%s has more than the limit of %d keys", origin, MAX_KEYS);
        return NULL;
    }

    for (size_t i = 0; i < json_array_size(keys); i++) {
        json_t *jwk = json_array_get(keys, i);
        struct key key;
        const char *problem = jwk_import(jwk, &key);

        if (problem)
            why = xformat("key %zu is skipped because %s", i + 1, problem);
        else
            json_array_append(json_object_get(usable, "keys"), jwk);
    }

    if (jwks_count(usable) > 0)
        return usable;
    error_set(error, reason, "%s has no usable key: %s", origin, why);
    return NULL;
}

static bool try_keys(const json_t *keys, const struct jws *jws, struct key_search *search)
{
    const struct algorithm *algorithm = algorithm_find(jws->algorithm);

    if (!algorithm)
        return false;
    for (size_t i = 0; i < json_array_size(keys) && i < MAX_KEYS; i++) {
        const json_t *jwk = json_array_get(keys, i);
        const char *id = json_text(jwk, "kid");
        struct key key;

        if (jws->key_id && !text_is(id, jws->key_id)) {
            list_add(&search->other_ids, id ? id : "");
            continue;
        }

        const char *problem = jwk_import(jwk, &key);
        if (problem) {
            search->unusable = problem;
            continue;
        }
        search->imported = true;
        if (jwk_fits(&key, algorithm))
            search->fitted = true;
        if (jwk_verifies(&key, algorithm, jws->signed_part, jws->signature))
            return true;
    }
    return false;
}

bool jwks_verify(struct error *error, const json_t *set, const struct jws *jws)
{
    struct key_search search = {0};

    if (!crypto_start(error))
        return false;

    if (try_keys(json_object_get(set, "keys"), jws, &search))
        return true;
    if (search.fitted || !jws->key_id) {
        error_set(error, REASON_SIGNATURE, "no key of the issuer made this %s signature", jws->algorithm);
        return ADVISE(error, "the token was changed, or someone else signed it");
    }
    if (search.imported)
        return FAIL(error, REASON_ALGORITHM,
                    "%s does not fit the type, curve or \"alg\" of the key that the token names", jws->algorithm);
    if (search.unusable)
        return FAIL(error, REASON_SIGNATURE, "the key that the token names is skipped because %s", search.unusable);
    error_set(error, REASON_SIGNATURE, "the issuer has no usable key with the token's \"kid\"");
    error_compare(error, list_show(&search.other_ids), xformat("\"%.100s\"", jws->key_id));
    return ADVISE(error,
                  "check that this source's keys come from the token's issuer, and that an RSA key has 2048 bits");
}
