#include "host/issuer/jwks.h"

#include "common/nolibs/bounds.h"
#include "common/util/digest.h"
#include "common/util/text.h"
#include "host/issuer/jwk.h"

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

struct search {
    const char *unusable; /* why a candidate was skipped */
    bool imported, fitted;
    struct list other_ids;
};

static bool try_keys(const json_t *keys, const struct jws *jws, struct search *search)
{
    const struct algorithm *algorithm = algorithm_find(jws->algorithm);

    for (size_t i = 0; algorithm && i < json_array_size(keys) && i < MAX_KEYS; i++) {
        const json_t *jwk = json_array_get(keys, i);
        const char *id = json_text(jwk, "kid"), *problem;
        struct key key;

        if (jws->key_id && !text_is(id, jws->key_id)) {
            list_add(&search->other_ids, id ? id : "");
        } else if ((problem = jwk_import(jwk, &key))) {
            search->unusable = problem;
        } else {
            search->imported = true;
            search->fitted |= jwk_fits(&key, algorithm);

            if (jwk_verifies(&key, algorithm, jws->signed_part, jws->signature))
                return true;
        }
    }
    return false;
}

bool jwks_verify(struct error *error, const json_t *set, const struct jws *jws)
{
    struct search search = {0};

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
