/* The format of a bound token, TOKEN~SIGN_IN~AUDIENCE~SIGNATURE, and of the nonce that names its key. */
#include "common/oidc/bound.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/nolibs/bounds.h"
#include "common/util/text.h"

enum {
    SIGNATURE_DIGITS = 86, /* the 64 bytes of ES256, in base64url */
    MAX_NONCE_BYTES = 64,
};

/* Returns the text before the next "~", and moves `*rest` past that "~". Without a "~", `*rest` becomes empty. */
static const char *take_piece(const char **rest)
{
    size_t size = strcspn(*rest, "~");
    const char *piece = text_slice(*rest, size);

    *rest += size;
    if (**rest == '~')
        ++*rest;
    return piece;
}

bool sent_token_split(struct error *error, const char *text, struct sent_token *out)
{
    const char *rest = text;

    *out = (struct sent_token){.is_bound = strchr(text, '~') != NULL};
    if (strlen(text) > MAX_TOKEN_BYTES)
        return FAIL(error, REASON_TOO_LARGE, "the token is over the limit of %d bytes", MAX_TOKEN_BYTES);
    if (!jws_split(error, take_piece(&rest), &out->jws))
        return false;
    if (!out->is_bound)
        return true;

    out->sign_in = take_piece(&rest);
    out->audience = take_piece(&rest);
    out->signature = rest;
    if (!text_only(text, LOWER UPPER DIGITS "-_.~") || strchr(rest, '~'))
        return FAIL(error, REASON_MALFORMED, "the bound token is not four pieces of base64url joined by \"~\"");
    if (strlen(out->signature) < SIGNATURE_DIGITS) {
        error_set(error, REASON_TRUNCATED, "the bound token was cut before the end of its signature");
        return ADVISE(error, "send it in parts, with pam-k8s-oidc run or pam-k8s-oidc split");
    }
    out->signed_part = (struct bytes){.data = text, .size = (size_t)(rest - text) - 1};
    return true;
}

bool sent_token_parse(struct error *error, const char *text, struct sent_token *out)
{
    if (!sent_token_split(error, text, out))
        return false;
    return jws_parse(error, out->jws.text, &out->jws);
}

const char *key_nonce_find(const json_t *claims)
{
    const char *nonce = json_text(claims, "nonce");

    if (!nonce || !text_after(nonce, NONCE_PREFIX))
        return NULL;
    return nonce;
}

bool key_nonce_parse(const char *text, struct key_nonce *out)
{
    if (!text || strlen(text) > MAX_NONCE_BYTES)
        return false;

    const struct list pieces = text_split(text, ".");
    if (pieces.count != 3 || !text_only(pieces.at[2], DIGITS))
        return false;
    if (!base64url_decode(bytes_of(pieces.at[1]), &out->key) || out->key.size != NONCE_KEY_BYTES)
        return false;
    out->time = strtoll(pieces.at[2], NULL, 10);
    return text_is(key_nonce_format(*out), text);
}

const char *key_nonce_format(struct key_nonce nonce)
{
    return xformat(NONCE_PREFIX "%s.%" PRId64, base64url_encode(nonce.key), nonce.time);
}

int64_t key_nonce_sign_in_time(struct key_nonce nonce, const struct token *token)
{
    return nonce.time < token->issued.seconds ? nonce.time : token->issued.seconds;
}
