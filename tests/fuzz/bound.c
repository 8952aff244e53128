/*
 * The input is a bound token. If it starts with "{", its lines are TOKEN's claims, SIGN_IN's claims and the audience.
 * These are encoded, and signed with the key in KEY. A fourth line then says how many bytes to cut off the end.
 */
#include <stdlib.h>

#include "cli/tokens/sign_in.h"
#include "common/oidc/bound.h"
#include "host/decision/decide.h"
#include "tests/fuzz/fuzz.h"

/* The private number 1, whose public point is the curve's generator. */
#define PRIVATE_KEY "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAE"
#define KEY "A2sX0fLhLEJH-Lzm5WOkQPJ3A32BLeszoPShOUXYmMKW"

struct pieces {
    const json_t *claims, *sign_in;
    bool has_sign_in;
    const char *audience;
    size_t cut;
};

static const char *token_of(struct bytes claims)
{
    return xformat("%s.%s.AAAA", base64url_encode(bytes_of("{\"alg\":\"RS256\"}")), base64url_encode(claims));
}

static const char *make_answer(struct bytes input, struct pieces *out)
{
    const struct bytes claims = next_piece(&input, '\n'), sign_in = next_piece(&input, '\n');
    const struct bytes audience = next_piece(&input, '\n');

    *out = (struct pieces){
        .claims = json_read_object(IGNORE_ERROR, claims, REASON_MALFORMED, "TOKEN"),
        .sign_in = sign_in.size ? json_read_object(IGNORE_ERROR, sign_in, REASON_MALFORMED, "SIGN_IN") : NULL,
        .has_sign_in = sign_in.size > 0,
        .audience = audience.data ? audience.data : "",
        .cut = input.data ? strtoul(input.data, NULL, 10) : 0,
    };

    const char *answer =
        key_bind(IGNORE_ERROR, PRIVATE_KEY, token_of(claims), sign_in.size ? token_of(sign_in) : NULL, out->audience);
    EXPECT(answer);
    return text_slice(answer, out->cut < strlen(answer) ? strlen(answer) - out->cut : 0);
}

static bool is_for_bound_client(const json_t *claims)
{
    struct list audiences = {0};

    json_to_list(json_object_get(claims, "aud"), &audiences);
    return list_has(&audiences, "ssh") && text_is(json_text(claims, "iss"), "https://sso.example") &&
           (!token_claim(claims, "azp") || text_is(json_text(claims, "azp"), "ssh"));
}

/* The rules of doc/security.md, stated from the pieces alone. */
static void expect_rules_hold(const struct pieces *pieces, const struct decision *decision)
{
    const json_t *with_nonce = pieces->has_sign_in ? pieces->sign_in : pieces->claims;
    const json_t *sid = token_claim(pieces->claims, "sid"), *first_sid = token_claim(with_nonce, "sid");
    const char *nonce = json_text(with_nonce, "nonce");
    const char *digits = nonce ? text_after(nonce, "pamkey." KEY ".") : NULL;

    EXPECT(pieces->cut == 0 && text_is(pieces->audience, "ssh://here"));
    EXPECT(is_for_bound_client(pieces->claims) && is_for_bound_client(with_nonce));
    EXPECT(digits && text_only(digits, DIGITS) && *digits != '0');
    EXPECT(!sid || !first_sid || json_equal(sid, first_sid));
    if (pieces->has_sign_in)
        EXPECT(!key_nonce_find(pieces->claims) &&
               text_is(json_filled_text(pieces->claims, "sub"), json_text(with_nonce, "sub")));

    double time = strtod(digits, NULL), issued = json_number_value(json_object_get(with_nonce, "iat"));
    EXPECT(time <= issued + 600 && time >= FIXED_NOW - 86400 && issued >= FIXED_NOW - 86400);
    EXPECT((double)decision->identity.sign_in.time <= time && (double)decision->identity.sign_in.time <= issued);
    EXPECT(json_equal(decision->identity.claims, pieces->claims));
}

bool fuzz_bound(struct error *error, struct bytes input)
{
    struct pieces pieces = {0};
    const char *answer = *input.data == '{' ? make_answer(input, &pieces) : input.data;
    const struct login_request request = {.token = answer, .account = "root", .service = "sshd"};
    const struct deadline deadline = deadline_after(5000);
    struct decision decision;

    if (!decide(error, &(struct trace){.enabled = true}, &deadline, fixed_config(), &request, &decision)) {
        EXPECT(error->reason != REASON_UNAVAILABLE && error->reason != REASON_CONFIG);
        EXPECT(error->reason != REASON_BINDING || (decision.verified && error->fix));
        return false;
    }
    if (!strchr(answer, '~'))
        EXPECT(!is_for_bound_client(decision.identity.claims) && !key_nonce_find(decision.identity.claims));
    else if (*input.data == '{')
        expect_rules_hold(&pieces, &decision);
    return true;
}
