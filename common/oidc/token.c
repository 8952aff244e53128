/* A JWS whose payload is a set of claims, with the registered ones checked for type. */
#include "common/oidc/token.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/util/text.h"

static bool read_date(struct error *error, const json_t *claims, const char *name, struct date *out)
{
    const double last = 253402300799.0; /* the end of the year 9999 */
    const json_t *value = json_object_get(claims, name);

    if (!value)
        return true;
    if (!json_is_number(value))
        return FAIL(error, REASON_MALFORMED, "the token's \"%s\" is not a number", name);

    double seconds = json_number_value(value);
    if (seconds > last)
        seconds = last;
    if (seconds < 0)
        seconds = 0;
    *out = (struct date){.present = true, .seconds = (int64_t)seconds};
    return true;
}

static bool read_claims(struct error *error, struct token *token)
{
    /* kube-apiserver refuses a token in which one of these has another type. */
    static const char *const strings[] = {"iss", "sub", "nonce", "at_hash"};
    static const char *const required[] = {"iss", "aud", "exp"};
    const json_t *claims = token->claims;

    token->issuer = json_text(claims, "iss");
    if (text_is(token->issuer, "kubernetes/serviceaccount")) {
        error_set(error, REASON_MALFORMED, "this is a legacy Secret token, which has no audience and never expires");
        return ADVISE(error, "get one with: kubectl create token NAME --audience AUDIENCE");
    }
    for (size_t i = 0; i < COUNT(required); i++)
        if (json_is_absent(json_object_get(claims, required[i])))
            return FAIL(error, REASON_MALFORMED, "the token has no \"%s\" claim", required[i]);
    for (size_t i = 0; i < COUNT(strings); i++)
        if (!json_is_absent(json_object_get(claims, strings[i])) && !json_text(claims, strings[i]))
            return FAIL(error, REASON_MALFORMED, "the token's \"%s\" is not a string", strings[i]);
    if (!json_to_list(json_object_get(claims, "aud"), &token->audiences))
        return FAIL(error, REASON_MALFORMED, "the token's \"aud\" is not a string or an array of strings");
    if (!read_date(error, claims, "exp", &token->expires))
        return false;
    if (!read_date(error, claims, "nbf", &token->not_before))
        return false;
    return read_date(error, claims, "iat", &token->issued);
}

bool token_parse(struct error *error, const char *text, struct token *out)
{
    *out = (struct token){0};
    if (!jws_parse(error, text, &out->jws))
        return false;
    out->claims = json_read_object(error, out->jws.payload, REASON_MALFORMED, "the token's payload");
    if (!out->claims)
        return false;
    return read_claims(error, out);
}

bool token_from_claims(struct error *error, const json_t *claims, struct token *out)
{
    *out = (struct token){.claims = claims};
    return read_claims(error, out);
}

bool token_has_expired(const struct token *token, int64_t now)
{
    return token->expires.present && now >= token->expires.seconds;
}

static bool check_started(struct error *error, const char *name, struct date date, int64_t now)
{
    if (!date.present || date.seconds <= now + CLOCK_SKEW)
        return true;
    error_set(error, REASON_NOT_YET_VALID, "the token's \"%s\" is %" PRId64 " s in the future", name,
              date.seconds - now);
    error_compare(error, xformat("at most %s", date_format(now + CLOCK_SKEW)), date_format(date.seconds));
    return ADVISE(error, "check the clocks of this host and of the issuer");
}

bool token_check_dates(struct error *error, const struct token *token, int64_t now, int64_t max_lifetime)
{
    int64_t issued = token->issued.present ? token->issued.seconds : now;
    int64_t expires = token->expires.seconds, lifetime = expires - issued;

    if (token_has_expired(token, now)) {
        error_set(error, REASON_EXPIRED, "the token expired %" PRId64 " s ago", now - expires);
        error_compare(error, xformat("\"exp\" after %s", date_format(now)), date_format(expires));
        return ADVISE(error, "get a new token");
    }
    if (!check_started(error, "nbf", token->not_before, now) || !check_started(error, "iat", token->issued, now))
        return false;
    if (max_lifetime && lifetime > max_lifetime) {
        error_set(error, REASON_LIFETIME, "the token lives longer than maxLifetime");
        error_compare(error, xformat("at most %" PRId64 " s", max_lifetime), xformat("%" PRId64 " s", lifetime));
        return ADVISE(error, "ask for a shorter token, or raise maxLifetime");
    }
    return true;
}

/* Follows one step of a JSON Pointer (RFC 6901), in which "~1" stands for "/" and "~0" for "~". */
static const json_t *follow(const json_t *value, const char *step, size_t size)
{
    char *key = xalloc(size + 1), *end = key;

    for (size_t i = 0; i < size; i++) {
        char c = step[i];

        if (c == '~') {
            i++;
            if (step[i] == '1')
                c = '/';
        }
        *end++ = c;
    }
    if (!json_is_array(value))
        return json_object_get(value, key);
    if (!text_only(key, DIGITS) || (*key == '0' && size != 1))
        return NULL;
    return json_array_get(value, strtoul(key, NULL, 10));
}

const json_t *token_claim(const json_t *claims, const char *name)
{
    const json_t *value = claims;

    if (*name != '/')
        value = json_object_get(claims, name);
    for (size_t size; value && *name == '/'; name += 1 + size) {
        size = strcspn(name + 1, "/");
        value = follow(value, name + 1, size);
    }
    return json_is_absent(value) ? NULL : value;
}

/* A claim that is a string or an integer, as text. Otherwise NULL. */
static const char *claim_text(const json_t *claims, const char *name)
{
    const json_t *value = token_claim(claims, name);

    if (json_is_integer(value))
        return json_show(value);
    return json_string_value(value);
}

struct token_summary token_summarize(const struct token *token, int64_t now)
{
    const json_t *claims = token->claims;
    const char *pod = claim_text(claims, "/kubernetes.io/pod/name");
    const char *namespace = claim_text(claims, "/kubernetes.io/namespace");
    const char *run = claim_text(claims, "run_id"); /* GitHub Actions */

    if (!run)
        run = claim_text(claims, "pipeline_id"); /* GitLab */
    if (pod && namespace)
        pod = xformat("%s/%s", namespace, pod);
    return (struct token_summary){
        .claims =
            {
                [SUMMARY_ISS] = json_text(claims, "iss"),
                [SUMMARY_SUB] = json_text(claims, "sub"),
                [SUMMARY_JTI] = claim_text(claims, "jti"),
                [SUMMARY_POD] = pod,
                [SUMMARY_RUN] = run,
            },
        .expired = token_has_expired(token, now),
    };
}
