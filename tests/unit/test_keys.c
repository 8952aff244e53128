#include "common/oidc/oauth.h"
#include "host/issuer/issuer.h"
#include "tests/unit/signer.h"

static const char *sample(struct error *error, const char *algorithm, const char *header_changes)
{
    return sign(error, algorithm, header_changes, object(error, "{'sub':'ann'}"));
}

static bool verifies(struct error *error, const json_t *set, const char *text)
{
    struct jws jws;

    return jws_parse(error, text, &jws) && jwks_verify(error, set, &jws);
}

TEST(keys_verify_only_the_algorithms_that_fit_them)
{
    const struct list *all = ALL_ALGORITHMS;

    for (size_t i = 0; i < all->count; i++) {
        const char *algorithm = all->at[i], *token = sample(error, algorithm, "{}");

        for (size_t j = 0; j < all->count; j++) {
            const char *other = all->at[j], *pinned = xformat("{'alg':'%s'}", other);
            bool both_rsa = *algorithm != 'E' && *other != 'E';

            ENDS(verifies(error, signer_set(error, other, "{}"), token),
                 i == j || both_rsa ? REASON_OK : REASON_ALGORITHM, "does not fit");
            ENDS(verifies(error, signer_set(error, other, pinned), token), i == j ? REASON_OK : REASON_ALGORITHM,
                 "does not fit");
        }
    }
}

/* Changes at the level of the text, which a parser that is too lenient would undo. */
TEST(keys_accept_no_change_to_a_token)
{
    const struct list *all = ALL_ALGORITHMS;

    for (size_t i = 0; i < all->count; i++) {
        const json_t *set = signer_set(error, all->at[i], "{}");
        const char *token = sample(error, all->at[i], "{}");
        int size = (int)strlen(token), signed_size = (int)(strrchr(token, '.') - token);
        size_t reached_the_key = 0;

        MUST(verifies(error, set, token));
        /* Each signed byte, and some of the signature's, is replaced, has one put before it, or is dropped. */
        for (int at = 0; at <= size; at += at <= signed_size || at > size - 20 ? 1 : 17) {
            const char *byte = random_text(LOWER UPPER DIGITS "-_+/=. ", 1), *after = token + at + (at < size);
            const char *const variants[] = {xformat("%.*s%s%s", at, token, byte, after),
                                            xformat("%.*s%s%s", at, token, byte, token + at),
                                            xformat("%.*s%s", at, token, after)};

            for (size_t j = 0; j < COUNT(variants); j++) {
                CHECK(text_is(variants[j], token) || !verifies(error, set, variants[j]), variants[j]);
                reached_the_key += strstr(error->detail, "no key of the issuer made") != NULL;
            }
        }
        CHECK(reached_the_key > 20, (const char *)all->at[i]);
    }
}

TEST(keys_refuse_signatures_that_need_no_key)
{
    const json_t *set = signer_set(error, "ES256", "{}");
    const char *token = sample(error, "ES256", "{}");
    const char *message = text_slice(token, (size_t)(strrchr(token, '.') - token));

    ENDS(verifies(error, set, xformat("%s.%s", message, repeat("A", 86))), REASON_SIGNATURE, "no key");
    ENDS(verifies(error, set, xformat("%s.", message)), REASON_SIGNATURE, "no key");
    ENDS(verifies(error, set, sample(error, "ES256", "{'alg':'none','kid':'-'}")), REASON_SIGNATURE, "no key");
    ENDS(verifies(error, signer_set(error, "RS256", "{}"), sample(error, "RS256", "{'alg':'PS256'}")), REASON_SIGNATURE,
         "no key");

    const char *own_key = xformat("{'kid':'-','jwk':%s}", json_show(signer_jwk(error, "EdDSA", "{}")));
    ENDS(verifies(error, set, sample(error, "EdDSA", own_key)), REASON_SIGNATURE, "no key");
}

TEST(keys_are_chosen_by_kid_or_all_are_tried)
{
    const json_t *set =
        json_pack("{s:[s,O,O,O]}", "keys", "junk", signer_jwk(error, "RS256", "{'use':'enc','kid':'enc'}"),
                  signer_jwk(error, "ES256", "{}"), signer_jwk(error, "EdDSA", "{}"));

    MUST(verifies(error, set, sample(error, "EdDSA", "{}")));
    MUST(verifies(error, set, sample(error, "EdDSA", "{'kid':'-'}")));
    ENDS(verifies(error, set, sample(error, "EdDSA", "{'kid':'new'}")), REASON_SIGNATURE, "\"k\"], got \"new\"");
    ENDS(verifies(error, set, sample(error, "RS256", "{'kid':'enc'}")), REASON_SIGNATURE, "not for signatures");
    ENDS(verifies(error, set, sample(error, "RS256", "{'kid':'-'}")), REASON_SIGNATURE, "no key");
    assert_int_equal(jwks_count(jwks_usable(error, set, REASON_CONFIG, "it")), 2);
}

TEST(keys_that_are_unusable_say_why)
{
    static const char *const rows[][3] = {
        {"RS256", "{'use':'','alg':'','key_ops':null}", NULL},
        {"RS256", "{'use':'sig','key_ops':['verify'],'e':'Aw=='}", NULL},
        {"RS256", "{'use':'enc'}", "not for signatures"},
        {"RS256", "{'key_ops':['encrypt']}", "not for signatures"},
        {"RS256", "{'use':['enc']}", "is not a string"},
        {"RS256", "{'d':'AQ'}", "private half"},
        {"RS256", "{'alg':'RSA-OAEP'}", "not a signature algorithm"},
        {"RS256", "{'alg':'HS256'}", "not a signature algorithm"},
        {"RS256", "{'e':'AQ'}", "exponent is even, 1 or too large"},
        {"RS256", "{'e':'AQAA'}", "exponent is even, 1 or too large"},
        {"RS256", "{'e':'AQAAAAE'}", "exponent is even, 1 or too large"},
        {"RS256", "{'e':'-'}", "not a valid"},
        {"RS256", "{'n':'*'}", "not a valid"},
        {"RS256", "{'kty':'oct'}", "not a valid"},
        {"ES256", "{'alg':'ES384'}", "not a signature algorithm"},
        {"ES256", "{'crv':'P-384'}", "not a valid"},
        {"ES256", "{'crv':'secp256k1'}", "not a valid"},
        {"ES256", "{'kty':'OKP'}", "not a valid"},
        {"ES256", "{'y':'-'}", "not a valid"},
        {"ES256", "{'y':'AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAE'}", "not a valid"},
        {"EdDSA", "{'crv':'X25519'}", "not a valid"},
        {"EdDSA", "{'x':'AQ'}", "not a valid"},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        ENDS(jwks_usable(error, signer_set(error, rows[i][0], rows[i][1]), REASON_CONFIG, "it"),
             rows[i][2] ? REASON_CONFIG : REASON_OK, rows[i][2]);
}

static bool rsa_is_usable(struct error *error, size_t bits)
{
    const char *modulus = xformat("%c%s", (1 << ((bits - 1) % 8)), repeat("\xff", (bits - 1) / 8));
    const char *changes = xformat("{'n':'%s'}", base64url_encode(bytes_of(modulus)));

    return jwks_usable(error, signer_set(error, "RS256", changes), REASON_CONFIG, "it");
}

TEST(keys_for_rsa_have_2048_to_16384_bits)
{
    MUST(rsa_is_usable(error, 2048) && rsa_is_usable(error, 16384));
    ENDS(rsa_is_usable(error, 2047), REASON_CONFIG, "needs 2048 to 16384 bits");
    ENDS(rsa_is_usable(error, 16385), REASON_CONFIG, "needs 2048 to 16384 bits");
}

static const json_t *certificate_set(struct error *error, const char *algorithm, const char *type)
{
    return object(error, xformat("{'keys':[{'kid':'k','kty':%s,'x5c':['%s']}]}", type, signer_certificate(algorithm)));
}

TEST(keys_may_be_only_a_certificate)
{
    static const char *const rows[][2] = {{"PS256", "'RSA'"}, {"ES384", "'EC'"}, {"EdDSA", "'OKP'"}, {"ES512", "null"}};

    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *token = sample(error, rows[i][0], "{}");

        MUST(verifies(error, certificate_set(error, rows[i][0], rows[i][1]), token));
        ENDS(verifies(error, certificate_set(error, rows[i][0], "'oct'"), token), REASON_SIGNATURE,
             "not its certificate's");
    }
}

TEST(keys_sets_are_neither_empty_nor_huge)
{
    const char *key = json_show(signer_jwk(error, "EdDSA", "{}"));
    const json_t *largest = object(error, xformat("{'keys':[%s%s]}", repeat("{},", MAX_KEYS - 1), key));

    MUST(jwks_usable(error, largest, REASON_CONFIG, "it"));
    json_array_append_new(json_object_get(largest, "keys"), json_null());
    ENDS(jwks_usable(error, largest, REASON_CONFIG, "it"), REASON_CONFIG, "limit of 1000 keys");
    ENDS(jwks_usable(error, object(error, "{'keys':{}}"), REASON_UNAVAILABLE, "it"), REASON_UNAVAILABLE,
         "it has no usable key");
}

TEST(keys_are_looked_for_under_the_issuer)
{
    const struct config *config = config_of(error, "issuers: [{name: a, issuerUrl: 'https://a/b/', clientId: a}]");
    const json_t *discovery = object(error, "{'good':'https://a/k','plain':'http://a/k'}");
    struct origin origin;

    MUST(origin_open(error, config, config->sources.at[0], &origin));
    assert_string_equal(origin.url, "https://a/b/.well-known/openid-configuration");
    assert_null(origin.connection.authorization);
    assert_string_equal(oauth_endpoint(error, discovery, "good"), "https://a/k");
    ENDS(oauth_endpoint(error, discovery, "plain"), REASON_UNAVAILABLE, "no https URL as \"plain\"");
    ENDS(oauth_endpoint(error, discovery, "absent"), REASON_UNAVAILABLE, "no https URL as \"absent\"");
}
