#include "host/policy/policy.h"
#include "tests/unit/unit.h"

#define ID "0123456789abcdef0123456789abcdef"
#define OTHER_ID "ffffffffffffffffffffffffffffffff"

static const char ann[] = "{'sub':'Ann','groups':['Dev'],'iat':1577836800,'email':'ann@example.com','level':3,"
                          "'email_verified':false,'teams':['Red'],'admin':true}";

static const char *with_deny(const char *rules)
{
    return xformat("issuers:\n"
                   "- {name: corp, issuerUrl: 'https://a', clientId: a, usernamePrefix: 'c:', groupsClaim: groups}\n"
                   "- {name: other, issuerUrl: 'https://b', clientId: a}\n"
                   "deny: [%s]\n",
                   rules);
}

static enum rule_result judge(struct error *error, const char *rules, const char *changes)
{
    const struct config *config = config_of(error, with_deny(rules));
    struct identity identity;

    MUST(identity_from(error, config_source(config, "corp"), changed(error, ann, changes), &identity));
    return deny_evaluate(error, config, &identity, ID);
}

TEST(deny_needs_all_its_conditions)
{
    static const struct {
        const char *rule, *changes;
        enum rule_result result;
    } rows[] = {
        {"users: ['c:bob', 'C:ANN']", "{}", RULE_HOLDS},
        {"users: [Ann, 'c:*', 'c:An']", "{}", RULE_FAILS},
        {"users: ['c:k']", "{'sub':'\\u212a'}", RULE_FAILS},
        {"users: []", "{}", RULE_FAILS},
        {"from: other, users: ['c:ann']", "{}", RULE_FAILS},
        {"from: corp, groups: [dEV]", "{}", RULE_HOLDS},
        {"from: corp, groups: [dev]", "{'groups':'dev'}", RULE_HOLDS},
        {"from: corp, groups: [dev]", "{'groups':[]}", RULE_FAILS},
        {"from: corp, groups: [dev]", "{'groups':'-'}", RULE_CANNOT_TELL},
        {"from: corp, groups: [dev]", "{'groups':null}", RULE_CANNOT_TELL},
        {"from: corp, groups: []", "{'groups':'-'}", RULE_FAILS},
        {"from: corp, users: ['c:bob'], groups: [dev]", "{}", RULE_HOLDS},
        {"from: corp, users: ['c:ann'], groups: [x]", "{'groups':'-'}", RULE_HOLDS},
        {"from: corp, users: ['c:bob'], groups: [x]", "{'groups':'-'}", RULE_CANNOT_TELL},
        {"from: corp, claims: {email: ANN@example.com}", "{}", RULE_HOLDS},
        {"from: corp, claims: {email: {glob: '*@EXAMPLE.com'}}", "{}", RULE_HOLDS},
        {"from: corp, claims: {email: bob@example.com}", "{}", RULE_FAILS},
        {"from: corp, claims: {email: bob@example.com}", "{'email':'-'}", RULE_CANNOT_TELL},
        {"from: corp, claims: {email: bob@example.com}", "{'email':['ann@example.com']}", RULE_CANNOT_TELL},
        {"from: corp, claims: {email: bob@example.com}", "{'email':5}", RULE_CANNOT_TELL},
        {"from: corp, claims: {email: bob@example.com}", "{'email':false}", RULE_CANNOT_TELL},
        {"from: corp, claims: {admin: true}", "{'admin':1}", RULE_CANNOT_TELL},
        {"from: corp, claims: {admin: true}", "{'admin':false}", RULE_FAILS},
        {"from: corp, claims: {level: {glob: '4*'}}", "{}", RULE_CANNOT_TELL},
        {"from: corp, claims: {level: 3, admin: True, teams: {contains: red}}", "{}", RULE_HOLDS},
        {"from: corp, claims: {teams: {contains: blue}}", "{'teams':['red',{}]}", RULE_CANNOT_TELL},
        {"from: corp, claims: {missing: x, level: 3}", "{}", RULE_CANNOT_TELL},
        {"from: corp, claims: {missing: x, level: 4}", "{}", RULE_FAILS},
        {"from: corp, users: ['c:bob'], claims: {missing: x}", "{}", RULE_FAILS},
        {"from: other, claims: {missing: x}", "{}", RULE_FAILS},
        {"tokens: [" OTHER_ID ", " ID "]", "{}", RULE_HOLDS},
        {"tokens: [" OTHER_ID "]", "{}", RULE_FAILS},
        {"tokens: [], users: ['c:ann']", "{}", RULE_FAILS},
        {"tokens: [" ID "], users: ['c:bob']", "{}", RULE_FAILS},
        {"issuedBefore: '2020-01-01T00:00:00Z'", "{}", RULE_FAILS},
        {"issuedBefore: '2020-01-01T00:00:00.000Z'", "{}", RULE_FAILS},
        {"issuedBefore: '2020-01-01T00:00:00.001Z'", "{}", RULE_HOLDS},
        {"issuedBefore: '2020-01-01t00:00:01z'", "{}", RULE_HOLDS},
        {"issuedBefore: '2020-01-01 01:00:00+01:00'", "{}", RULE_FAILS},
        {"issuedBefore: '2019-12-31T23:00:01-01:00'", "{}", RULE_HOLDS},
        {"issuedBefore: '2000-01-01T00:00:00Z'", "{'iat':'-'}", RULE_HOLDS},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        CHECK(judge(error, xformat("{%s}", rows[i].rule), rows[i].changes) == rows[i].result, rows[i].rule);
}

TEST(deny_mistakes_are_config_errors)
{
    static const char *const rows[][2] = {
        {"", "needs a condition"},
        {"from: corp", "needs a condition"},
        {"from: crop, users: [a]", "did you mean \"corp\""},
        {"groups: [a]", "needs from"},
        {"claims: {a: b}", "needs from"},
        {"from: corp, users: [a], claims: {}", "claims is empty"},
        {"user: [a]", "did you mean \"users\""},
        {"users: a", "must be a list"},
        {"tokens: [" ID "0]", "32 hex digits"},
        {"tokens: [g123456789abcdef0123456789abcdef]", "32 hex digits"},
        {"issuedBefore: ", "must be a single value"},
        {"issuedBefore: '2020-01-01'", "write it as"},
        {"issuedBefore: '2020-01-01T00:00:00'", "write it as"},
        {"issuedBefore: '20-01-01T00:00:00Z'", "write it as"},
        {"issuedBefore: '2020-02-30T00:00:00Z'", "write it as"},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        ENDS(try_config(error, with_deny(xformat("{%s}", rows[i][0]))), REASON_CONFIG, rows[i][1]);
    ENDS(try_config(error, "roles: {a: {services: [sshd], maxSession: 0s}}\n"), REASON_CONFIG, "maxSession is zero");
}

static const char *random_rule(void)
{
    const char *from = PICK("corp", "corp", "other");
    const char *who = PICK("users: ['c:ann']", "users: ['c:bob']", "groups: [dev]", "users: [], groups: [x]",
                           "claims: {level: 3}", "claims: {email: bob@example.com}");
    const char *more = PICK("", "", xformat("tokens: [%s]", ID), "tokens: []", "issuedBefore: '2019-01-01T00:00:00Z'");

    return xformat("{from: %s, %s, %s}", from, who, more);
}

/* Roles do not depend on deny rules, so a login is opened only if the rules' result falls. */
TEST(deny_adding_a_rule_never_opens_an_account)
{
    size_t closed = 0, kept_closed = 0;

    for (int round = 0; round < 300; round++) {
        const char *changes = PICK("{}", "{'groups':'-'}", "{'email':'-','iat':'-'}", "{'sub':'bob','level':[]}");
        const char *added = random_rule();
        struct list rules = {0};

        for (size_t left = random_below(4); left; left--)
            list_add(&rules, random_rule());

        const enum rule_result before = judge(error, list_join(&rules, ","), changes);
        const enum rule_result alone = judge(error, added, changes);
        size_t place = random_below(rules.count + 1);

        list_add(&rules, added);
        rules.at[rules.count - 1] = rules.at[place];
        rules.at[place] = added;
        CHECK(judge(error, list_join(&rules, ","), changes) == (before > alone ? before : alone),
              list_join(&rules, ","));
        closed += before == RULE_FAILS && alone != RULE_FAILS;
        kept_closed += before != RULE_FAILS && alone == RULE_FAILS;
    }
    assert_true(closed > 10 && kept_closed > 10);
}
