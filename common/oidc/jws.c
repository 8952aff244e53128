/* The signature algorithms, and a compact JWS (RFC 7515) that is taken apart strictly. */
#include "common/oidc/jws.h"

#include <string.h>

#include "common/nolibs/bounds.h"
#include "common/util/json.h"
#include "common/util/text.h"

#define NOT_CANONICAL "the token's %s is not canonical base64url"

static const struct algorithm algorithms[] = {
    {"RS256", SCHEME_PKCS1, "SHA256", NULL, 0},     {"RS384", SCHEME_PKCS1, "SHA384", NULL, 0},
    {"RS512", SCHEME_PKCS1, "SHA512", NULL, 0},     {"PS256", SCHEME_PSS, "SHA256", NULL, 0},
    {"PS384", SCHEME_PSS, "SHA384", NULL, 0},       {"PS512", SCHEME_PSS, "SHA512", NULL, 0},
    {"ES256", SCHEME_ECDSA, "SHA256", "P-256", 32}, {"ES384", SCHEME_ECDSA, "SHA384", "P-384", 48},
    {"ES512", SCHEME_ECDSA, "SHA512", "P-521", 66}, {"EdDSA", SCHEME_EDDSA, NULL, "Ed25519", 32},
};

const struct algorithm *algorithm_find(const char *name)
{
    for (size_t i = 0; i < COUNT(algorithms); i++)
        if (text_is(algorithms[i].name, name))
            return &algorithms[i];
    return NULL;
}

const struct algorithm *algorithm_for_curve(const char *curve)
{
    for (size_t i = 0; i < COUNT(algorithms); i++)
        if (text_is(algorithms[i].curve, curve))
            return &algorithms[i];
    return NULL;
}

struct list algorithm_names(void)
{
    struct list names = {0};

    for (size_t i = 0; i < COUNT(algorithms); i++)
        list_add(&names, algorithms[i].name);
    return names;
}

/* Each run of bytes has one spelling, so a token cannot be made to look like another. */
static bool decode(struct error *error, const char *what, const char *text, size_t size, struct bytes *out)
{
    if (base64url_decode((struct bytes){.data = text, .size = size}, out))
        return true;
    return FAIL(error, REASON_MALFORMED, NOT_CANONICAL, what);
}

static bool read_header(struct error *error, struct bytes text, struct jws *out)
{
    const json_t *header = json_read_object(error, text, REASON_MALFORMED, "the token's header");

    if (!header)
        return false;

    const json_t *key_id = json_object_get(header, "kid"), *encoded = json_object_get(header, "b64");
    out->algorithm = json_text(header, "alg");
    if (!out->algorithm)
        return FAIL(error, REASON_MALFORMED, "the token's header has no \"alg\" string");
    if (!json_is_absent(key_id) && !json_is_string(key_id))
        return FAIL(error, REASON_MALFORMED, "the token's \"kid\" is not a string");
    if (json_object_get(header, "crit") || (encoded && !json_is_true(encoded)))
        return FAIL(error, REASON_MALFORMED, "the token's header demands an extension (\"crit\" or \"b64\")");
    out->key_id = json_filled_text(header, "kid");
    return true;
}

bool jws_split(struct error *error, const char *text, struct jws *out)
{
    const char *first = strchr(text, '.'), *second = first ? strchr(first + 1, '.') : NULL;

    *out = (struct jws){0};
    if (strlen(text) > MAX_TOKEN_BYTES)
        return FAIL(error, REASON_TOO_LARGE, "the token is over the limit of %d bytes", MAX_TOKEN_BYTES);
    if (!second || strchr(second + 1, '.')) {
        error_set(error, REASON_MALFORMED, "the token is not a compact JWS, which is three pieces joined by dots");
        return ADVISE(error, "send one whole id_token or ServiceAccount token, not encrypted");
    }

    const char *odd = text + strspn(text, LOWER UPPER DIGITS "-_.");
    if (odd < second)
        return FAIL(error, REASON_MALFORMED, NOT_CANONICAL, odd < first ? "header" : "payload");
    out->text = text;
    out->signed_part = (struct bytes){.data = text, .size = (size_t)(second - text)};
    return decode(error, "signature", second + 1, strlen(second + 1), &out->signature);
}

bool jws_parse(struct error *error, const char *text, struct jws *out)
{
    size_t header_size = strcspn(text, ".");
    struct bytes header;

    if (!jws_split(error, text, out))
        return false;
    if (!decode(error, "header", text, header_size, &header))
        return false;
    if (!decode(error, "payload", text + header_size + 1, out->signed_part.size - header_size - 1, &out->payload))
        return false;
    return read_header(error, header, out);
}

bool jws_looks_whole(const struct jws *jws)
{
    const struct algorithm *algorithm = algorithm_find(jws->algorithm);
    size_t size = jws->signature.size;

    if (!algorithm)
        return jws->algorithm != NULL;
    if (algorithm->curve)
        return size == 2 * algorithm->field_size;
    return size >= 256 && size % 128 == 0; /* RSA of 2048 bits or more, in steps of 1024 */
}
