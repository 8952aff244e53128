#include "common/keys/jwks.h"

#include <errno.h>
#include <openssl/err.h>

#include "common/base/bounds.h"
#include "common/base/digest.h"
#include "common/base/text.h"
#include "common/keys/jwk.h"

size_t jwks_count(const json_t *set)
{
    return json_array_size(json_object_get(set, "keys"));
}

const json_t *jwks_usable(struct job *job, const json_t *set, enum reason reason, const char *origin)
{
    const json_t *keys = json_object_get(set, "keys");
    const char *why = "it has no \"keys\"";
    json_t *usable = json_keep(job, json_pack("{s:[]}", "keys"));

    if (!crypto_start(job))
        return NULL;
    if (jwks_count(set) > MAX_KEYS) {
        job_fail(job, reason, "%s has more than the limit of %d keys", origin, MAX_KEYS);
        return NULL;
    }
    ERR_set_mark();
    for (size_t i = 0; usable && i < json_array_size(keys); i++) {
        json_t *jwk = json_array_get(keys, i);
        struct key key;
        const char *problem = jwk_import(job, jwk, &key);

        if (problem)
            why = job_format(job, "key %zu is skipped because %s", i + 1, problem);
        else if (json_array_append(json_object_get(usable, "keys"), jwk) != 0)
            job_starve(job);
    }
    ERR_pop_to_mark();

    if (jwks_count(usable) > 0 && !job->starved)
        return usable;
    job_fail(job, reason, "%s has no usable key: %s", origin, why);
    return NULL;
}

struct search {
    const char *unusable; /* why a candidate was skipped */
    bool imported, fitted;
    struct list other_ids;
};

static bool try_keys(struct job *job, const json_t *keys, const struct jws *jws, struct search *search)
{
    const struct algorithm *algorithm = algorithm_find(jws->algorithm);

    for (size_t i = 0; algorithm && i < json_array_size(keys) && i < MAX_KEYS; i++) {
        const json_t *jwk = json_array_get(keys, i);
        const char *id = json_text(jwk, "kid"), *problem;
        struct key key;

        if (jws->key_id && !text_is(id, jws->key_id)) {
            list_add(job, &search->other_ids, id ? id : "");
        } else if ((problem = jwk_import(job, jwk, &key))) {
            search->unusable = problem;
        } else {
            search->imported = true;
            search->fitted |= jwk_fits(&key, algorithm);
            errno = 0;
            if (jwk_verifies(&key, algorithm, jws->signed_part, jws->signature))
                return true;
            if (errno == ENOMEM)
                return STARVE(job);
        }
    }
    return false;
}

bool jwks_verify(struct job *job, const json_t *set, const struct jws *jws)
{
    struct search search = {0};

    if (!crypto_start(job))
        return false;
    ERR_set_mark();
    bool verified = try_keys(job, json_object_get(set, "keys"), jws, &search);
    ERR_pop_to_mark();

    if (verified)
        return true;
    if (search.fitted || !jws->key_id) {
        job_fail(job, REASON_SIGNATURE, "no key of the issuer made this %s signature", jws->algorithm);
        return ADVISE(job, "the token was changed, or someone else signed it");
    }
    if (search.imported)
        return FAIL(job, REASON_ALGORITHM, "%s does not fit the type, curve or \"alg\" of the key that the token names",
                    jws->algorithm);
    if (search.unusable)
        return FAIL(job, REASON_SIGNATURE, "the key that the token names is skipped because %s", search.unusable);
    job_fail(job, REASON_SIGNATURE, "the issuer has no usable key with the token's \"kid\"");
    job_compare(job, list_show(job, &search.other_ids), job_format(job, "\"%.100s\"", jws->key_id));
    return ADVISE(job, "check that this source's keys come from the token's issuer, and that an RSA key has 2048 bits");
}
