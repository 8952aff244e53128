#include "common/oidc/token.h"
#include "tests/unit/signer.h"

#define HEADER "{'alg':'RS256'}"
#define ENCODED_HEADER "eyJhbGciOiJSUzI1NiJ9"

static bool parse_changed(struct error *error, const char *changes, struct token *token)
{
    const json_t *claims = changed(error, "{'iss':'https://sso','aud':'app','exp':2000}", changes);

    return token_parse(error, unsigned_token(HEADER, json_show(claims)), token);
}

TEST(jws_is_taken_apart)
{
    struct jws jws;

    MUST(jws_parse(error, ENCODED_HEADER ".YQ.AP8", &jws));
    assert_string_equal(jws.algorithm, "RS256");
    assert_null(jws.key_id);
    assert_int_equal(jws.signed_part.size, strlen(ENCODED_HEADER ".YQ"));
    assert_string_equal(jws.payload.data, "a");
    assert_int_equal(jws.signature.size, 2);
    assert_memory_equal(jws.signature.data, "\0\xff", 2);
    MUST(jws_parse(error, unsigned_token("{'alg':'x','kid':'k','b64':true,'jku':1}", ""), &jws));
    assert_string_equal(jws.key_id, "k");
    MUST(jws_parse(error, unsigned_token("{'alg':'x','kid':''}", ""), &jws));
    assert_null(jws.key_id);
}

TEST(jws_has_one_spelling)
{
    static const char *const rows[][2] = {
        {"", "not a compact JWS"},
        {".YQ", "not a compact JWS"},
        {".YQ.YQ.YQ.YQ", "not a compact JWS"},
        {"=.YQ.YQ", "header is not canonical"},
        {".YQ==.YQ", "payload is not canonical"},
        {".YR.YQ", "payload is not canonical"},
        {".Y Q.YQ", "payload is not canonical"},
        {".YQ.+/8", "signature is not canonical"},
        {".YQ.YQ\n", "signature is not canonical"},
        {".YQ.Y", "signature is not canonical"},
    };
    struct jws jws;

    for (size_t i = 0; i < COUNT(rows); i++)
        ENDS(jws_parse(error, xformat(ENCODED_HEADER "%s", rows[i][0]), &jws), REASON_MALFORMED, rows[i][1]);
}

TEST(jws_split_reads_neither_the_header_nor_the_payload)
{
    struct jws jws;

    MUST(jws_split(error, "not-JSON.Y.AP8", &jws));
    assert_int_equal(jws.signed_part.size, strlen("not-JSON.Y"));
    assert_memory_equal(jws.signature.data, "\0\xff", 2);
    assert_null(jws.algorithm);
    assert_null(jws.payload.data);
}

TEST(jws_split_refuses_every_other_form)
{
    static const char *const rows[][2] = {
        {"", "not a compact JWS"},
        {"YQ", "not a compact JWS"},
        {"YQ.YQ", "not a compact JWS"},
        {"YQ.YQ.YQ.", "not a compact JWS"},
        {"YQ.YQ.YQ.YQ.YQ", "not a compact JWS"},
        {"YQ.YQ.Y", "signature is not canonical"},
        {"YQ.YQ.YR", "signature is not canonical"},
    };
    struct jws jws;

    for (size_t i = 0; i < COUNT(rows); i++)
        ENDS(jws_split(error, rows[i][0], &jws), REASON_MALFORMED, rows[i][1]);
    ENDS(jws_split(error, xformat("..%s", repeat("A", MAX_TOKEN_BYTES - 1)), &jws), REASON_TOO_LARGE,
         "limit of 65536 bytes");
}

/* A TokenReview has the token between quotes, without escapes. */
TEST(jws_split_takes_only_base64url_in_each_piece)
{
    struct jws jws;

    for (int byte = 1; byte < 256; byte++) {
        enum reason reason = strchr(LOWER UPPER DIGITS "-_", byte) ? REASON_OK : REASON_MALFORMED;

        if (byte == '.')
            continue;
        ENDS(jws_split(error, xformat("AAA%c.AAAA.AAAA", byte), &jws), reason, "header is not canonical");
        ENDS(jws_split(error, xformat("AAAA.AAA%c.AAAA", byte), &jws), reason, "payload is not canonical");
        ENDS(jws_split(error, xformat("AAAA.AAAA.AAA%c", byte), &jws), reason, "signature is not canonical");
    }
}

TEST(jws_header_is_read_strictly)
{
    static const char *const rows[][2] = {
        {"[]", "header is not a JSON object"},
        {"{}", "no \"alg\" string"},
        {"{'alg':1}", "no \"alg\" string"},
        {"{'alg':'RS256','alg':'none'}", "repeated JSON key"},
        {"{'alg':'RS256','kid':1}", "\"kid\" is not a string"},
        {"{'alg':'RS256','crit':[]}", "demands an extension"},
        {"{'alg':'RS256','b64':false}", "demands an extension"},
    };
    struct jws jws;

    for (size_t i = 0; i < COUNT(rows); i++)
        ENDS(jws_parse(error, unsigned_token(rows[i][0], "{}"), &jws), REASON_MALFORMED, rows[i][1]);
}

TEST(jws_may_have_64_kib)
{
    const char *largest = xformat(ENCODED_HEADER "..%s", repeat("A", MAX_TOKEN_BYTES - strlen(ENCODED_HEADER "..")));
    struct jws jws;

    MUST(jws_parse(error, largest, &jws));
    ENDS(jws_parse(error, xformat("%sA", largest), &jws), REASON_TOO_LARGE, "limit of 65536 bytes");
}

TEST(token_registered_claims_have_their_types)
{
    static const char *const rows[][2] = {
        {"{'iss':'-'}", "no \"iss\" claim"},
        {"{'aud':null}", "no \"aud\" claim"},
        {"{'exp':'-'}", "no \"exp\" claim"},
        {"{'iss':['https://sso']}", "\"iss\" is not a string"},
        {"{'sub':1}", "\"sub\" is not a string"},
        {"{'nonce':{}}", "\"nonce\" is not a string"},
        {"{'aud':['app',1]}", "\"aud\" is not a string or an array"},
        {"{'exp':'2000'}", "\"exp\" is not a number"},
        {"{'nbf':null}", "\"nbf\" is not a number"},
        {"{'iat':true}", "\"iat\" is not a number"},
        {"{'iss':'kubernetes/serviceaccount','aud':'-','exp':'-'}", "kubectl create token"},
    };
    struct token token;

    for (size_t i = 0; i < COUNT(rows); i++)
        ENDS(parse_changed(error, rows[i][0], &token), REASON_MALFORMED, rows[i][1]);
    ENDS(token_parse(error, unsigned_token(HEADER, "text"), &token), REASON_MALFORMED, "payload is not valid JSON");
    MUST(parse_changed(error, "{'aud':['a','b'],'sub':null}", &token));
    assert_string_equal(token.issuer, "https://sso");
    assert_list(&token.audiences, "a|b");
}

TEST(token_dates_are_judged_to_the_second)
{
    static const struct {
        const char *changes;
        int64_t max_lifetime;
        enum reason reason;
        const char *words;
    } rows[] = {
        {"{'exp':1001}", 0, REASON_OK},
        {"{'exp':1000}", 0, REASON_EXPIRED, "expired 0 s ago"},
        {"{'exp':1000.9}", 0, REASON_EXPIRED, "expired 0 s ago"},
        {"{'exp':-1e300}", 0, REASON_EXPIRED, "expired 1000 s ago"},
        {"{'nbf':1060,'iat':1060}", 0, REASON_OK},
        {"{'nbf':1061}", 0, REASON_NOT_YET_VALID, "\"nbf\" is 61 s in the future"},
        {"{'iat':1061}", 0, REASON_NOT_YET_VALID, "\"iat\" is 61 s in the future"},
        {"{'nbf':1e300}", 0, REASON_NOT_YET_VALID, "9999-12-31T23:59:59Z"},
        {"{'iat':500}", 1500, REASON_OK},
        {"{'iat':499}", 1500, REASON_LIFETIME, "expected at most 1500 s, got 1501 s"},
        {"{}", 1000, REASON_OK},
        {"{}", 999, REASON_LIFETIME, "got 1000 s"},
        {"{'exp':1e300}", 0, REASON_OK},
        {"{'exp':9223372036854775807,'iat':-9223372036854775807}", 1500, REASON_LIFETIME, "maxLifetime"},
    };
    const int64_t now = 1000;
    struct token token;

    for (size_t i = 0; i < COUNT(rows); i++) {
        MUST(parse_changed(error, rows[i].changes, &token));
        ENDS(token_check_dates(error, &token, now, rows[i].max_lifetime), rows[i].reason, rows[i].words);
    }
}

TEST(token_claim_is_a_literal_name_or_a_pointer)
{
    static const char *const rows[][2] = {
        {"a.b", "1"},
        {"a/b", "2"},
        {"/a/b", "3"},
        {"/a~1b", "2"},
        {"/~01", "4"},
        {"~1", "4"},
        {"/", "5"},
        {"/list/0", "6"},
        {"/list/1", "7"},
        {"/list/2", "nothing"},
        {"/list/01", "nothing"},
        {"/list/-", "nothing"},
        {"/list/18446744073709551616", "nothing"},
        {"/a/b/c", "nothing"},
        {"/a/", "nothing"},
        {"null", "nothing"},
        {"A.B", "nothing"},
    };
    const json_t *claims = object(error, "{'a.b':1,'a/b':2,'a':{'b':3},'~1':4,'':5,'list':[6,7],'null':null}");

    for (size_t i = 0; i < COUNT(rows); i++)
        CHECK(text_is(json_show(token_claim(claims, rows[i][0])), rows[i][1]), rows[i][0]);
}
