/*
 * The input is a token, which goes through the whole decision under the fixed config. If it starts with "{",
 * its lines are the header, the payload and the signature, and are encoded first.
 *
 * For the target "hint", a form feed and the frame of a token reader follow. That reader may lie.
 */
#include <string.h>

#include "host/decision/decide.h"
#include "tests/fuzz/fuzz.h"

static const char *make_token(struct bytes input)
{
    struct list pieces = {0};

    if (*input.data != '{')
        return input.data;
    for (struct bytes line; (line = next_piece(&input, '\n')).data && pieces.count < 3;)
        list_add(&pieces, base64url_encode(line));
    return list_join(&pieces, ".");
}

static bool is_canonical(const struct jws *jws)
{
    const char *tail = xformat(".%s.%s", base64url_encode(jws->payload), base64url_encode(jws->signature));

    return text_only(jws->text, LOWER UPPER DIGITS "-_.") && text_is(strchr(jws->text, '.'), tail) &&
           jws->signed_part.data + jws->signed_part.size == strrchr(jws->text, '.');
}

/* What json_read_object() does around jansson must not change what a document means. */
static bool jansson_agrees(const struct error *error, const struct token *token)
{
    json_error_t complaint;
    json_t *plain = json_loadb(token->jws.payload.data, token->jws.payload.size, JSON_REJECT_DUPLICATES, &complaint);

    return !token->claims ? !json_is_object(plain) || strstr(error->detail, "nests deeper") ||
                                memchr(token->jws.payload.data, '\0', token->jws.payload.size)
           : plain ? json_equal(plain, token->claims)
                   : json_error_code(&complaint) == json_error_numeric_overflow;
}

static bool has_member(const json_t *value, const char *text)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (text_is(json_string_value(json_array_get(value, i)), text))
            return true;
    return text_is(json_string_value(value), text);
}

static double date(const json_t *claims, const char *name)
{
    return json_number_value(json_object_get(claims, name));
}

/* Who the fixed config lets in as root, stated from the claims alone. */
static bool may_be_root(const json_t *claims)
{
    const json_t *audience = json_object_get(claims, "aud");
    const char *issuer = json_text(claims, "iss"), *subject = json_text(claims, "sub"), *ref = json_text(claims, "ref");
    bool ci = has_member(audience, "ci") || has_member(audience, "jobs");

    if (date(claims, "exp") <= FIXED_NOW || date(claims, "exp") > FIXED_NOW + 86400 + CLOCK_SKEW + 1 ||
        date(claims, "nbf") > FIXED_NOW + CLOCK_SKEW + 1 || json_object_get(claims, "events"))
        return false;
    if (text_is(issuer, "https://kube.example"))
        return has_member(audience, "bastion") && subject && text_after(subject, "system:serviceaccount:") &&
               (text_ends(subject, ":ops:admin") ||
                (text_ends(subject, ":runner") && !text_ends(subject, ":sandbox:runner")));
    if (text_is(issuer, "https://sso.example") && has_member(audience, "bastion"))
        return !ci &&
               (json_is_true(json_object_get(claims, "email_verified")) ||
                text_is(json_text(claims, "email_verified"), "true")) &&
               has_member(json_object_get(claims, "groups"), "sre") &&
               has_member(json_object_get(claims, "amr"), "mfa");
    return (text_is(issuer, "https://sso.example") || text_is(issuer, "https://ci.example")) && ci &&
           text_is(json_text(claims, "repository"), "acme/infra") && ref && text_after(ref, "refs/tags/v") &&
           token_claim(claims, "/run/0");
}

static bool is_sound(const struct identity *identity)
{
    bool reserved = text_after(identity->username, "system:");

    for (size_t i = 0; i < identity->groups.count; i++)
        reserved |= text_after(identity->groups.at[i], "system:") != NULL;
    return *identity->username && !text_has_control(identity->username) && reserved == identity->source->is_cluster;
}

static bool allows_root(struct error *error, const char *token, struct decision *decision)
{
    const struct login_request request = {token, 0, "root", "sshd"};
    const struct deadline deadline = deadline_after(5000);
    struct trace trace = {.enabled = true};
    bool allowed = decide(error, &trace, &deadline, fixed_config(), &request, decision);

    FOR_EACH (const struct step *step, &trace.steps) {
        EXPECT(step->name && error_message(&step->outcome));
    }
    EXPECT(!decision->identity.source || is_sound(&decision->identity));
    EXPECT(!allowed || (decision->verified && may_be_root(decision->identity.claims)));
    return allowed;
}

bool fuzz_jws(struct error *error, struct bytes input)
{
    const char *text = make_token(input);
    struct token token;

    if (jws_parse(error, text, &token.jws)) {
        token_parse(error, text, &token);
        EXPECT(is_canonical(&token.jws) && jansson_agrees(error, &token));
    }

    bool allowed = allows_root(error, text, &(struct decision){0});
    EXPECT(allowed || (error->reason != REASON_UNAVAILABLE && error->reason != REASON_CONFIG));
    return allowed;
}

static bool same_summary(const struct token_summary *a, const struct token_summary *b)
{
    for (size_t i = 0; i < SUMMARY_CLAIMS; i++)
        if ((a->claims[i] || b->claims[i]) && !text_is(a->claims[i], b->claims[i]))
            return false;
    return a->expired == b->expired;
}

bool fuzz_hint(struct error *error, struct bytes input)
{
    const char *text = make_token(next_piece(&input, '\f'));
    struct decision honest, hinted;
    bool should_allow = allows_root(IGNORE_ERROR, text, &honest);

    processes_will_print(input);

    bool allowed = allows_root(error, text, &hinted);
    /* What counts as verified comes from the token, whatever the reader said. */
    EXPECT(!hinted.verified ||
           (honest.verified && hinted.source == honest.source && same_summary(&hinted.summary, &honest.summary)));
    EXPECT(!allowed || (should_allow && text_is(hinted.identity.username, honest.identity.username)));
    if (!allowed)
        error_prefix(error, "refused"); /* the reader's own text may be empty */
    return allowed;
}
