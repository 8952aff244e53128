/* The input is a key set, then a form feed and a JWS to verify with it. */
#include "host/issuer/issuer.h"

#include <openssl/evp.h>

#include "tests/fuzz/fuzz.h"

static bool all_are_sound(const json_t *usable)
{
    for (size_t i = 0; i < jwks_count(usable); i++) {
        const json_t *jwk = json_array_get(json_object_get(usable, "keys"), i);
        const char *use = json_text(jwk, "use");
        struct key key;

        if (jwk_import(jwk, &key) || json_object_get(jwk, "d") || (use && *use && !text_is(use, "sig")) ||
            EVP_PKEY_get_bits(key.public_key) < (key.curve ? 253 : 2048) ||
            (key.algorithm && !algorithm_find(key.algorithm)))
            return false;
    }
    return true;
}

/* The cache holds the usable keys as text. */
static bool verifies_from_cache(const json_t *usable, const struct jws *jws)
{
    const json_t *cached = json_read_object(IGNORE_ERROR, bytes_of(json_show(usable)), REASON_UNAVAILABLE, "the cache");

    return jwks_verify(IGNORE_ERROR, cached, jws);
}

bool fuzz_jwks(struct error *error, struct bytes input)
{
    const struct bytes text = next_piece(&input, '\f');
    const json_t *set = json_read_object(error, text, REASON_UNAVAILABLE, "the set");
    const json_t *usable = set ? jwks_usable(error, set, REASON_UNAVAILABLE, "the set") : NULL;
    struct jws jws;

    if (!usable)
        return false;
    EXPECT(jwks_count(usable) > 0 && jwks_count(usable) <= jwks_count(set) && all_are_sound(usable));
    if (!jws_parse(error, input.data ? text_trim(input.data) : "", &jws))
        return false;

    bool verified = jwks_verify(error, set, &jws);
    EXPECT(verified || error->reason == REASON_SIGNATURE || error->reason == REASON_ALGORITHM);
    EXPECT(verified == verifies_from_cache(usable, &jws));
    /* An Ed25519 key of small order, which only the issuer could publish, verifies many messages at once. */
    jws.signed_part.size--;
    EXPECT(!verified || text_is(jws.algorithm, "EdDSA") || !jwks_verify(error, set, &jws));
    return verified;
}
