#include "common/token/token.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/text.h"

static bool read_date(struct job *job, const json_t *claims, const char *name, struct date *out)
{
    const double last = 253402300799.0; /* the end of the year 9999 */
    const json_t *value = json_object_get(claims, name);

    if (!value)
        return true;
    if (!json_is_number(value))
        return FAIL(job, REASON_MALFORMED, "the token's \"%s\" is not a number", name);

    double seconds = json_number_value(value);
    *out = (struct date){true, (int64_t)(seconds > last ? last : seconds < 0 ? 0 : seconds)};
    return true;
}

static bool read_claims(struct job *job, struct token *token)
{
    /* kube-apiserver refuses a token in which one of these has another type. */
    static const char *const strings[] = {"iss", "sub", "nonce", "at_hash"};
    static const char *const required[] = {"iss", "aud", "exp"};
    const json_t *claims = token->claims;

    token->issuer = json_text(claims, "iss");
    if (text_is(token->issuer, "kubernetes/serviceaccount")) {
        job_fail(job, REASON_MALFORMED, "this is a legacy Secret token, which has no audience and never expires");
        return ADVISE(job, "get one with: kubectl create token NAME --audience AUDIENCE");
    }
    for (size_t i = 0; i < COUNT(required); i++)
        if (json_is_absent(json_object_get(claims, required[i])))
            return FAIL(job, REASON_MALFORMED, "the token has no \"%s\" claim", required[i]);
    for (size_t i = 0; i < COUNT(strings); i++)
        if (!json_is_absent(json_object_get(claims, strings[i])) && !json_text(claims, strings[i]))
            return FAIL(job, REASON_MALFORMED, "the token's \"%s\" is not a string", strings[i]);
    if (!json_to_list(job, json_object_get(claims, "aud"), &token->audiences))
        return FAIL(job, REASON_MALFORMED, "the token's \"aud\" is not a string or an array of strings");
    return read_date(job, claims, "exp", &token->expires) && read_date(job, claims, "nbf", &token->not_before) &&
           read_date(job, claims, "iat", &token->issued);
}

bool token_parse(struct job *job, const char *text, struct token *out)
{
    *out = (struct token){0};
    return jws_parse(job, text, &out->jws) &&
           (out->claims = json_read_object(job, out->jws.payload, REASON_MALFORMED, "the token's payload")) &&
           read_claims(job, out);
}

bool token_has_expired(const struct token *token, int64_t now)
{
    return token->expires.present && now >= token->expires.seconds;
}

static bool check_started(struct job *job, const char *name, struct date date, int64_t now)
{
    if (!date.present || date.seconds <= now + CLOCK_SKEW)
        return true;
    job_fail(job, REASON_NOT_YET_VALID, "the token's \"%s\" is %" PRId64 " s in the future", name, date.seconds - now);
    job_compare(job, job_format(job, "at most %s", clock_format(job, now + CLOCK_SKEW)),
                clock_format(job, date.seconds));
    return ADVISE(job, "check the clocks of this host and of the issuer");
}

bool token_check_dates(struct job *job, const struct token *token, int64_t now, int64_t max_lifetime)
{
    int64_t expires = token->expires.seconds,
            lifetime = expires - (token->issued.present ? token->issued.seconds : now);

    if (token_has_expired(token, now)) {
        job_fail(job, REASON_EXPIRED, "the token expired %" PRId64 " s ago", now - expires);
        job_compare(job, job_format(job, "\"exp\" after %s", clock_format(job, now)), clock_format(job, expires));
        return ADVISE(job, "get a new token");
    }
    if (!check_started(job, "nbf", token->not_before, now) || !check_started(job, "iat", token->issued, now))
        return false;
    if (max_lifetime && lifetime > max_lifetime) {
        job_fail(job, REASON_LIFETIME, "the token lives longer than maxLifetime");
        job_compare(job, job_format(job, "at most %" PRId64 " s", max_lifetime),
                    job_format(job, "%" PRId64 " s", lifetime));
        return ADVISE(job, "ask for a shorter token, or raise maxLifetime");
    }
    return true;
}

/* One step of a JSON Pointer (RFC 6901). */
static const json_t *follow(struct job *job, const json_t *value, const char *step, size_t size)
{
    char *key = job_alloc(job, size + 1), *end = key;

    if (!key)
        return NULL;
    for (size_t i = 0; i < size; i++)
        *end++ = (char)(step[i] != '~' ? step[i] : step[++i] == '1' ? '/' : '~');
    if (!json_is_array(value))
        return json_object_get(value, key);
    return text_only(key, DIGITS) && (*key != '0' || size == 1) ? json_array_get(value, strtoul(key, NULL, 10)) : NULL;
}

const json_t *token_claim(struct job *job, const json_t *claims, const char *name)
{
    const json_t *value = *name == '/' ? claims : json_object_get(claims, name);

    for (size_t size; value && *name == '/'; name += 1 + size) {
        size = strcspn(name + 1, "/");
        value = follow(job, value, name + 1, size);
    }
    return json_is_absent(value) ? NULL : value;
}
