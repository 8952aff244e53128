#include "common/token/jws.h"

#include <string.h>

#include "common/base/bounds.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/token/algorithm.h"

/* Each run of bytes has one spelling, so a token cannot be made to look like another. */
static bool decode(struct job *job, const char *what, const char *text, size_t size, struct bytes *out)
{
    if (base64_decode(job, text, size, out)) {
        const char *again = base64url_encode(job, *out);

        if (strlen(again) == size && memcmp(again, text, size) == 0)
            return true;
    }
    return FAIL(job, REASON_MALFORMED, "the token's %s is not canonical base64url", what);
}

static bool read_header(struct job *job, struct bytes text, struct jws *out)
{
    const json_t *header = json_read_object(job, text, REASON_MALFORMED, "the token's header");

    if (!header)
        return false;

    const json_t *key_id = json_object_get(header, "kid"), *encoded = json_object_get(header, "b64");
    if (!(out->algorithm = json_text(header, "alg")))
        return FAIL(job, REASON_MALFORMED, "the token's header has no \"alg\" string");
    if (!json_is_absent(key_id) && !json_is_string(key_id))
        return FAIL(job, REASON_MALFORMED, "the token's \"kid\" is not a string");
    if (json_object_get(header, "crit") || (encoded && !json_is_true(encoded)))
        return FAIL(job, REASON_MALFORMED, "the token's header demands an extension (\"crit\" or \"b64\")");
    out->key_id = json_string_length(key_id) ? json_string_value(key_id) : NULL;
    return true;
}

bool jws_check_size(struct job *job, size_t size)
{
    return size <= MAX_TOKEN_BYTES ||
           FAIL(job, REASON_TOO_LARGE, "the token is over the limit of %d bytes", MAX_TOKEN_BYTES);
}

bool jws_parse(struct job *job, const char *text, struct jws *out)
{
    const char *first = strchr(text, '.'), *second = first ? strchr(first + 1, '.') : NULL;
    struct bytes header;

    *out = (struct jws){0};
    if (!jws_check_size(job, strlen(text)))
        return false;
    if (!second || strchr(second + 1, '.')) {
        job_fail(job, REASON_MALFORMED, "the token is not a compact JWS, which is three pieces joined by dots");
        return ADVISE(job, "send one whole id_token or ServiceAccount token, not encrypted");
    }

    struct jws jws = {.text = text, .signed_part = {text, (size_t)(second - text)}};
    if (!decode(job, "header", text, (size_t)(first - text), &header) ||
        !decode(job, "payload", first + 1, (size_t)(second - first - 1), &jws.payload) ||
        !decode(job, "signature", second + 1, strlen(second + 1), &jws.signature) || !read_header(job, header, &jws))
        return false;
    *out = jws;
    return true;
}

bool jws_looks_whole(const struct jws *jws)
{
    const struct algorithm *algorithm = algorithm_find(jws->algorithm);
    size_t size = jws->signature.size;

    if (!algorithm)
        return true;
    return algorithm->curve ? size == 2 * algorithm->field_size : size >= 256 && size % 128 == 0;
}
