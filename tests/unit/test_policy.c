#include "host/accounts/account_status.h"
#include "host/policy/policy.h"
#include "tests/unit/signer.h"

static const struct source *issuer_with(struct error *error, const char *keys)
{
    return config_of(error, xformat("issuers: [{name: a, issuerUrl: 'https://a', clientId: app, %s}]", keys))
        ->sources.at[0];
}

static const struct source *route(struct error *error, const char *issuer, const char *audience)
{
    const struct config *config =
        config_of(error, "issuers:\n"
                         "- {name: a, issuerUrl: 'https://a', issuerAliases: [a], clientId: [x, y]}\n"
                         "- {name: b, issuerUrl: 'https://a', clientId: z}");
    const char *text = unsigned_token("{'alg':'RS256'}", xformat("{'iss':'%s','aud':%s,'exp':1}", issuer, audience));
    const struct source *source;

    return route_token(error, NO_TRACE, config, text, &(struct token){0}, &source) ? source : NULL;
}

TEST(route_needs_exactly_one_source)
{
    assert_string_equal(route(error, "https://a", "['other','y']")->name, "a");
    assert_string_equal(route(error, "a", "['x','z']")->name, "a");
    assert_string_equal(route(error, "https://a", "'z'")->name, "b");
    ENDS(route(error, "https://a", "['x','z']"), REASON_AUDIENCE, "fits two sources");
    ENDS(route(error, "https://a", "[]"), REASON_AUDIENCE, "holds no audience of this host");
    ENDS(route(error, "https://a", "'X'"), REASON_AUDIENCE, "upper and lower case");
    ENDS(route(error, "https://a/", "'x'"), REASON_UNKNOWN_ISSUER, "trailing slash");
    ENDS(route(error, "https://a.evil", "'x'"), REASON_UNKNOWN_ISSUER, "no source has");
}

static bool allows_algorithm(struct error *error, const char *keys, const char *algorithm)
{
    const struct config *config =
        config_of(error, xformat("issuers: [{name: a, issuerUrl: 'https://a', clientId: a, %s}]", keys));
    const char *text = unsigned_token(xformat("{'alg':'%s'}", algorithm), "{'iss':'https://a','aud':'a','exp':1}");
    const struct source *source;

    return route_token(error, NO_TRACE, config, text, &(struct token){0}, &source);
}

TEST(route_allows_only_listed_algorithms)
{
    static const char *const never[] = {"none", "None", "HS256", "rs256", ""};

    for (size_t i = 0; i < COUNT(never); i++)
        ENDS(allows_algorithm(error, "", never[i]), REASON_ALGORITHM, "signingAlgorithms");
    MUST(allows_algorithm(error, "signingAlgorithms: [ES256]", "ES256"));
    ENDS(allows_algorithm(error, "signingAlgorithms: [ES256]", "RS256"), REASON_ALGORITHM, "got \"RS256\"");
}

/* An issuer's keys, a token's claims, and the outcome. */
struct row {
    const char *keys, *claims;
    enum reason reason;
    const char *words;
};

TEST(route_checks_what_the_token_is_for)
{
    static const struct row rows[] = {
        {"", "{}", REASON_OK},
        {"", "{'azp':'app'}", REASON_OK},
        {"", "{'azp':'other'}", REASON_AUDIENCE, "authorizedParties"},
        {"", "{'azp':'*'}", REASON_AUDIENCE, "authorizedParties"},
        {"", "{'azp':['app']}", REASON_AUDIENCE, "authorizedParties"},
        {"authorizedParties: cli", "{'azp':'cli'}", REASON_OK},
        {"authorizedParties: cli", "{'azp':'app'}", REASON_AUDIENCE, "authorizedParties"},
        {"authorizedParties: '*'", "{'azp':'other'}", REASON_OK},
        {"", "{'events':{}}", REASON_CLAIM, "logout token"},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        ENDS(route_check_purpose(error, issuer_with(error, rows[i].keys),
                                 &(struct token){.claims = object(error, rows[i].claims)}),
             rows[i].reason, rows[i].words);
}

static bool rules_hold(struct error *error, const char *rules, const char *claims)
{
    return claims_require(error, issuer_with(error, xformat("requiredClaims: {%s}", rules)), object(error, claims));
}

/* Only a rule that holds lets a token in. */
TEST(claims_rule_holds_fails_or_cannot_tell)
{
    static const struct {
        const char *rule, *value;
        enum rule_result result;
    } rows[] = {
        {"a", "'a'", RULE_HOLDS},
        {"a", "'A'", RULE_FAILS},
        {"a", "['a']", RULE_CANNOT_TELL},
        {"''", "''", RULE_HOLDS},
        {"''", "null", RULE_CANNOT_TELL},
        {"'null'", "null", RULE_CANNOT_TELL},
        {"true", "true", RULE_HOLDS},
        {"'true'", "true", RULE_HOLDS},
        {"true", "'true'", RULE_HOLDS},
        {"yes", "true", RULE_FAILS},
        {"false", "false", RULE_HOLDS},
        {"7", "7", RULE_HOLDS},
        {"7", "'7'", RULE_HOLDS},
        {"07", "7", RULE_FAILS},
        {"7", "7.0", RULE_CANNOT_TELL},
        {"7.0", "7.0", RULE_CANNOT_TELL},
        {"9007199254740993", "9007199254740993", RULE_HOLDS},
        {"9007199254740992", "9007199254740993", RULE_FAILS},
        {"99999999999999999999", "99999999999999999999", RULE_CANNOT_TELL},
        {"1e19", "99999999999999999999", RULE_CANNOT_TELL},
        {"[a, b]", "'b'", RULE_HOLDS},
        {"[a, b]", "'c'", RULE_FAILS},
        {"[]", "'a'", RULE_FAILS},
        {"'v*'", "'v1'", RULE_FAILS},
        {"{glob: 'v*'}", "'v1/x'", RULE_HOLDS},
        {"{glob: 'v*'}", "'av1'", RULE_FAILS},
        {"{glob: '*'}", "7", RULE_CANNOT_TELL},
        {"{contains: mfa}", "['pwd','mfa']", RULE_HOLDS},
        {"{contains: mfa}", "'mfa'", RULE_HOLDS},
        {"{contains: mfa}", "'no-mfa'", RULE_FAILS},
        {"{contains: mfa}", "[['mfa']]", RULE_CANNOT_TELL},
        {"{contains: mfa}", "{'mfa':true}", RULE_CANNOT_TELL},
        {"{contains: 7}", "[7]", RULE_HOLDS},
        {"{contains: 7}", "7", RULE_CANNOT_TELL},
        {"{contains: mfa}", "[]", RULE_FAILS},
        {"{contains: mfa}", "['pwd',7]", RULE_FAILS},
        {"{contains: mfa}", "['pwd',null]", RULE_CANNOT_TELL},
        {"{contains: mfa}", "[null,'mfa']", RULE_HOLDS},
        {"[8, {glob: '*'}]", "7", RULE_CANNOT_TELL},
        {"[{glob: '*'}, 7]", "7", RULE_HOLDS},
        {"[]", "null", RULE_CANNOT_TELL},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const struct source *source = issuer_with(error, xformat("requiredClaims: {c: %s}", rows[i].rule));
        const struct rule *rule = source->required_claims.at[0];
        const json_t *claims = object(error, xformat("{'c':%s}", rows[i].value));

        CHECK(rule_evaluate(source, rule, claims) == rows[i].result, xformat("%s on %s", rows[i].rule, rows[i].value));
        ENDS(claims_require(error, source, claims), rows[i].result == RULE_HOLDS ? REASON_OK : REASON_CLAIM,
             "the rule for \"c\"");
        CHECK(rule_evaluate(source, rule, object(error, "{}")) == RULE_CANNOT_TELL, rows[i].rule);
    }
}

TEST(a_rule_on_an_unverified_email_cannot_tell)
{
    const struct source *source = issuer_with(error, "requiredClaims: {email: a@example.com}");
    const struct rule *rule = source->required_claims.at[0];

    assert_int_equal(rule_evaluate(source, rule, object(error, "{'email':'a@example.com'}")), RULE_CANNOT_TELL);
    assert_int_equal(rule_evaluate(source, rule, object(error, "{'email':'b@example.com'}")), RULE_CANNOT_TELL);
    assert_int_equal(rule_evaluate(source, rule, object(error, "{'email':'b@example.com','email_verified':true}")),
                     RULE_FAILS);
}

TEST(claims_failure_shows_the_values_and_the_slip)
{
    static const char *const rows[][3] = {
        {"a: x, b: [y, {glob: 'z*'}]", "{'a':'x'}", "expected \"y\" or a match of \"z*\", got nothing"},
        {"a.b: x", "{'a':{'b':'x'}}", "name it /a/b"},
        {"a~: x", "{}", "change the rule"},
        {"a: x", "{'a':['x']}", "write {contains: \"x\"}"},
        {"a: 'v*'", "{'a':'v1'}", "write {glob: \"v*\"}"},
        {"a: x", "{'a':'X'}", "upper and lower case"},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        ENDS(rules_hold(error, rows[i][0], rows[i][1]), REASON_CLAIM, rows[i][2]);
}

#define EMAIL "usernameClaim: email"
#define GROUPS "usernamePrefix: '-', groupsClaim: g"

/* For REASON_OK, the words are the username and the groups. */
TEST(identity_of_a_person_follows_kube_apiserver)
{
    static const struct row rows[] = {
        {"", "{'sub':'ann','groups':['x']}", REASON_OK, "https://a#ann []"},
        {"", "{'sub':'system:admin'}", REASON_OK, "https://a#system:admin []"},
        {"usernameClaim: /u/n, usernamePrefix: 'c:'", "{'u':{'n':'Zo\xc3\xab'}}", REASON_OK, "c:Zo\xc3\xab []"},
        {"", "{}", REASON_USERNAME, "got nothing"},
        {"", "{'sub':''}", REASON_USERNAME, "cannot be a username"},
        {"", "{'sub':7}", REASON_USERNAME, "cannot be a username"},
        {"", "{'sub':'a\\n'}", REASON_USERNAME, "cannot be a username"},
        {"", "{'sub':'a\\u009b'}", REASON_USERNAME, "cannot be a username"},
        {"usernamePrefix: '-'", "{'sub':'system:admin'}", REASON_USERNAME, "cannot speak for Kubernetes"},
        {"usernamePrefix: sys", "{'sub':'tem:admin'}", REASON_USERNAME, "cannot speak for Kubernetes"},

        {EMAIL, "{'email':'a@b','email_verified':true}", REASON_OK, "a@b []"},
        {EMAIL, "{'email':'a@b'}", REASON_CLAIM, "assumeEmailVerified"},
        {EMAIL, "{'email':'a@b','email_verified':'true'}", REASON_OK, "a@b []"},
        {EMAIL, "{'email':'a@b','email_verified':'false'}", REASON_CLAIM, "email_verified"},
        {"usernameClaim: /email", "{'email':'a@b'}", REASON_CLAIM, "email_verified"},
        {EMAIL ", assumeEmailVerified: true", "{'email':'a@b'}", REASON_OK, "a@b []"},
        {EMAIL ", assumeEmailVerified: true", "{'email':'a@b','email_verified':false}", REASON_CLAIM,
         "verify the address"},
        {EMAIL ", assumeEmailVerified: true", "{'email':'a@b','email_verified':null}", REASON_CLAIM,
         "verify the address"},

        {GROUPS, "{'sub':'a','g':null}", REASON_OK, "a []"},
        {GROUPS, "{'sub':'a','g':'x,y'}", REASON_OK, "a \"x,y\""},
        {GROUPS ", groupsPrefix: 'c:'", "{'sub':'a','g':['x','system:y']}", REASON_OK, "a [\"c:x\", \"c:system:y\"]"},
        {GROUPS, "{'sub':'a','g':['x','system:masters']}", REASON_GROUPS, "cannot speak for Kubernetes"},
        {GROUPS, "{'sub':'a','g':['x',1]}", REASON_GROUPS, "cannot be groups"},
        {GROUPS, "{'sub':'a','g':{}}", REASON_GROUPS, "cannot be groups"},
        {GROUPS, "{'sub':'a','_claim_names':{'g':'s'},'_claim_sources':{'s':{}}}", REASON_GROUPS, "left \"g\" out"},
        {GROUPS, "{'sub':'a','_claim_names':{'h':'s'},'_claim_sources':{'s':{}}}", REASON_OK, "a []"},
        {GROUPS, "{'sub':'a','_claim_names':{'h':'s'}}", REASON_GROUPS, "_claim_sources"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        struct identity identity = {0};

        ENDS(identity_from(error, issuer_with(error, rows[i].keys), object(error, rows[i].claims), &identity),
             rows[i].reason, rows[i].words);
        if (rows[i].reason == REASON_OK)
            assert_string_equal(xformat("%s %s", identity.username, list_show(&identity.groups)), rows[i].words);
    }
}

static bool service_account(struct error *error, const char *subject, const char *namespace, const char *name,
                            struct identity *out)
{
    const char *claims =
        xformat("{'sub':'system:serviceaccount:%s','kubernetes.io':{'namespace':%s,'serviceaccount':{'name':%s}}}",
                subject, namespace, name);

    return identity_from(error, &(struct source){.is_cluster = true}, object(error, claims), out);
}

TEST(identity_of_a_service_account_is_named_twice_alike)
{
    struct identity identity;

    MUST(service_account(error, "ops:a.b-1", "'ops'", "'a.b-1'", &identity));
    assert_string_equal(identity.username, "system:serviceaccount:ops:a.b-1");
    assert_list(&identity.groups, "system:serviceaccounts|system:serviceaccounts:ops|system:authenticated");
    ENDS(service_account(error, "ops:admin", "'dev'", "'admin'", &identity), REASON_USERNAME, "\"sub\" is not");
    ENDS(service_account(error, "ops:a:b", "'ops:a'", "'b'", &identity), REASON_USERNAME, "names no ServiceAccount");
    ENDS(service_account(error, "*:a", "'*'", "'a'", &identity), REASON_USERNAME, "names no ServiceAccount");
    ENDS(service_account(error, "ops:", "'ops'", "''", &identity), REASON_USERNAME, "names no ServiceAccount");
    ENDS(service_account(error, "ops:a", "'ops'", "null", &identity), REASON_USERNAME, "names no ServiceAccount");
}

/* Every Linux has the account and the group "daemon". */
TEST(identity_owns_one_existing_account_in_the_group)
{
    static const char *const rows[][4] = {
        {"daemon", "c:daemon@x", "daemon", NULL},
        {"daemon", "c:daemon@y", "daemon", "belongs to \"c:daemon@x\""},
        {"daemon", "c:Daemon@x", "daemon", "upper-case letters"},
        {"daemon", "c:@x", "", "belongs to"},
        {"daemon", "c:no-such-account@x", "no-such-account", "does not exist in passwd"},
        {"root", "c:root@x", "root", "uid 0"},
        {"no-such-group", "c:daemon@x", "daemon", "\"no-such-group\" does not exist"},
        {"root", "c:daemon@x", "daemon", "not a member"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const struct source *source =
            issuer_with(error, xformat("ownAccount: {match: 'c:*@x', memberOf: %s}", rows[i][0]));
        const char *why =
            own_account_look_up(NULL, &(struct identity){source, .username = rows[i][1]}, rows[i][2], "sshd")
                .own_account_error;

        CHECK(rows[i][3] ? why && strstr(why, rows[i][3]) : !why, rows[i][1]);
    }

    const struct identity other = {issuer_with(error, ""), .username = "daemon"};
    assert_string_equal(own_account_look_up(NULL, &other, "daemon", "sshd").own_account_error,
                        "the source \"a\" has no ownAccount");
}
