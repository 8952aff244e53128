/*
 * The baseline: a module that reads one RSA key from the JWKS file in its first argument and checks one RS256
 * signature. It looks at no claim and frees nothing. Never install it.
 */
#include <jansson.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>
#include <security/pam_ext.h>
#include <security/pam_modules.h>
#include <string.h>

enum {
    ROOM = 1024
};

static int decode(const char *text, unsigned char out[ROOM])
{
    unsigned char padded[ROOM];
    size_t size = text ? strlen(text) : ROOM, total = (size + 3) / 4 * 4;

    if (total >= ROOM)
        return 0;
    for (size_t i = 0; i < total; i++)
        padded[i] = i >= size ? '=' : text[i] == '-' ? '+' : text[i] == '_' ? '/' : (unsigned char)text[i];
    return EVP_DecodeBlock(out, padded, (int)total) < 0 ? 0 : (int)(size * 3 / 4);
}

static EVP_PKEY *read_key(const char *path)
{
    const json_t *jwk = json_array_get(json_object_get(json_load_file(path, 0, NULL), "keys"), 0);
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, "RSA", NULL);
    const char *const names[] = {"n", "e"};
    EVP_PKEY *key = NULL;

    for (size_t i = 0; i < 2; i++) {
        unsigned char bytes[ROOM];
        int size = decode(json_string_value(json_object_get(jwk, names[i])), bytes);

        OSSL_PARAM_BLD_push_BN(builder, names[i], BN_bin2bn(bytes, size, NULL));
    }
    EVP_PKEY_fromdata_init(context);
    EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, OSSL_PARAM_BLD_to_param(builder));
    return key;
}

__attribute__((visibility("default"))) int pam_sm_authenticate(pam_handle_t *pamh, int flags, int argc,
                                                               const char **argv)
{
    const char *token, *dot;
    unsigned char signature[ROOM];

    (void)flags;
    if (argc < 1 || pam_get_authtok(pamh, PAM_AUTHTOK, &token, NULL) != PAM_SUCCESS || !(dot = strrchr(token, '.')))
        return PAM_AUTH_ERR;

    EVP_MD_CTX *context = EVP_MD_CTX_new();
    size_t size = (size_t)decode(dot + 1, signature);
    return EVP_DigestVerifyInit_ex(context, NULL, "SHA256", NULL, NULL, read_key(argv[0]), NULL) == 1 &&
                   EVP_DigestVerify(context, signature, size, (const unsigned char *)token, (size_t)(dot - token)) == 1
               ? PAM_SUCCESS
               : PAM_AUTH_ERR;
}
