/* Whole decisions with a jwksFile, which need no helper. Each starts the real token reader. */
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "host/decision/decide.h"
#include "host/replay/replay.h"
#include "tests/unit/signer.h"

static const struct config *load(struct error *error, const char *issuer_keys)
{
    const char *text = xformat("version: 1\nstateDir: state\n"
                               "issuers: [{name: a, issuerUrl: 'https://a', clientId: a, jwksFile: keys, %s}]\n"
                               "bindings: [{from: a, users: ['https://a#ann'], roles: [r]}]\n"
                               "roles: {r: {services: [sshd], accounts: [ops]}}",
                               issuer_keys);
    const struct config *config = config_load(error, write_file("config", text), NULL);

    MUST(config);
    write_file("keys", json_show(signer_set(error, "ES256", "{}")));
    return config;
}

static json_t *claims_with(struct error *error, const char *changes)
{
    return changed(error, xformat("{'iss':'https://a','aud':'a','sub':'ann','exp':%lld}", (long long)time(NULL) + 3600),
                   changes);
}

static struct login_request request_with(struct error *error, const char *changes)
{
    return (struct login_request){sign(error, "ES256", "{}", claims_with(error, changes)), 0, "ops", "sshd"};
}

static bool decide_in_time(struct error *error, struct trace *trace, const struct config *config,
                           const struct login_request *request, struct decision *decision)
{
    const struct deadline deadline = deadline_after(60000);

    return decide(error, trace, &deadline, config, request, decision);
}

static bool allows(struct error *error, const struct config *config, struct login_request request)
{
    return decide_in_time(error, NO_TRACE, config, &request, &(struct decision){0});
}

TEST(decide_traces_each_step_of_a_login)
{
    const struct login_request request = request_with(error, "{}");
    struct decision decision;
    struct list steps = {0};
    struct trace trace = {.enabled = true};

    MUST(decide_in_time(error, &trace, load(error, ""), &request, &decision));
    assert_true(decision.verified);
    assert_string_equal(decision.identity.username, "https://a#ann");
    assert_list(&decision.roles.names, "r");
    FOR_EACH (const struct step *step, &trace.steps) {
        list_add(&steps, step->outcome.reason == REASON_OK ? step->name : "failed");
    }
    assert_list(&steps, "token|source|signature|dates|identity|roles|login");
}

TEST(decide_names_the_step_that_refused)
{
    static const struct {
        const char *header, *claims;
        const char *step;
        enum reason reason;
        bool verified;
    } rows[] = {
        {"{}", "{'exp':'-'}", "token", REASON_MALFORMED, false},
        {"{}", "{'iss':'https://b'}", "source", REASON_UNKNOWN_ISSUER, false},
        {"{'alg':'HS256'}", "{}", "algorithm", REASON_ALGORITHM, false},
        {"{'kid':'other'}", "{'exp':1}", "signature", REASON_SIGNATURE, false},
        {"{}", "{'exp':1}", "dates", REASON_EXPIRED, true},
        {"{}", "{'iat':1}", "dates", REASON_LIFETIME, true},
        {"{}", "{'azp':'b'}", "claims", REASON_AUDIENCE, true},
        {"{}", "{'sub':'bob'}", "claims", REASON_CLAIM, true},
        {"{}", "{'sub':'a\\n'}", "identity", REASON_USERNAME, true},
        {"{}", "{'sub':'amy'}", "login", REASON_NO_ROLE, true},
    };
    const struct config *config = load(error, "requiredClaims: {sub: {glob: 'a*'}}");
    struct decision decision;

    for (size_t i = 0; i < COUNT(rows); i++) {
        const struct login_request request = {sign(error, "ES256", rows[i].header, claims_with(error, rows[i].claims)),
                                              0, "ops", "sshd"};
        struct trace trace = {.enabled = true};

        ENDS(decide_in_time(error, &trace, config, &request, &decision), rows[i].reason, "");

        const struct step *last = trace.steps.at[trace.steps.count - 1];
        assert_string_equal(last->name, rows[i].step);
        CHECK(decision.verified == rows[i].verified, rows[i].claims);
    }
}

TEST(decide_blames_a_useless_key_file_on_the_config)
{
    const struct config *config = load(error, "");

    write_file("keys", "{\"keys\": []}");
    ENDS(allows(error, config, request_with(error, "{}")), REASON_CONFIG, "has no usable key");
    write_file("keys", "<html>");
    ENDS(allows(error, config, request_with(error, "{}")), REASON_CONFIG, "keys is not valid JSON");
}

TEST(decide_blames_the_prompt_only_for_a_token_that_is_cut)
{
    const struct config *config = load(error, "");
    struct login_request request = request_with(error, "{}"), foreign = request_with(error, "{'aud':'b'}");
    const char *whole = request.token;

    request.cut_at = foreign.cut_at = 1023;
    MUST(allows(error, config, request));
    ENDS(allows(error, config, foreign), REASON_AUDIENCE, "holds no audience");
    for (size_t size = 1; size < strlen(whole); size++) {
        request.token = text_slice(whole, size);
        ENDS(allows(error, config, request), REASON_TRUNCATED, "cut at 1023 bytes");
    }
}

TEST(decide_allows_a_long_integer_in_a_claim_that_nothing_reads)
{
    const char *claims = json_show(claims_with(error, "{}"));
    const char *payload = xformat("{\"serial\":123456789012345678901234567890,%s", claims + 1);
    const char *token = sign_text(error, "ES256", "{}", payload);

    MUST(allows(error, load(error, ""), (struct login_request){token, 0, "ops", "sshd"}));
}

TEST(single_use_is_spent_only_by_a_real_login)
{
    const struct config *config = load(error, "singleUse: true");
    const json_t *claims = claims_with(error, "{}");
    const char *token = sign(error, "ES256", "{}", claims), *resigned = sign(error, "ES256", "{}", claims);

    ENDS(allows(error, config, (struct login_request){token, 0, "root", "sshd"}), REASON_NO_ROLE, "root");
    MUST(allows(error, config, (struct login_request){token, 0, "ops", "sshd", .dry_run = true}));
    assert_int_not_equal(access(scratch("state"), F_OK), 0);
    MUST(allows(error, config, (struct login_request){token, 0, "ops", "sshd"}));
    ENDS(allows(error, config, (struct login_request){token, 0, "ops", "sshd"}), REASON_REPLAYED, "already opened");
    ENDS(allows(error, config, (struct login_request){token, 0, "ops", "sshd", .dry_run = true}), REASON_REPLAYED,
         "already opened");
    assert_string_not_equal(token, resigned);
    ENDS(allows(error, config, (struct login_request){resigned, 0, "ops", "sshd"}), REASON_REPLAYED, "already opened");
    MUST(allows(error, config, request_with(error, "{'jti':'2'}")));
}

TEST(single_use_refuses_a_login_that_it_cannot_record)
{
    const struct config *config = load(error, "singleUse: true");
    const struct login_request request = request_with(error, "{}");

    write_file("state", "not a directory");
    ENDS(allows(error, config, request), REASON_UNAVAILABLE, "Not a directory");
    unlink(scratch("state"));
    mkdir(scratch("state"), 0700);
    chmod(scratch("state"), 0777);
    ENDS(allows(error, config, request), REASON_CONFIG, "not trusted");
}

static struct token expiring(const char *signed_part, int64_t expires)
{
    return (struct token){.jws.signed_part = bytes_of(signed_part), .expires = {true, expires}};
}

TEST(single_use_records_are_cleared_without_freeing_their_tokens)
{
    const struct token live = expiring("live", time(NULL) + 3600), old = expiring("old", 6000),
                       later = expiring("later", 6001);
    const char *state = scratch("state");

    MUST(replay_clear(error, state));
    MUST(replay_record(error, state, &live) && replay_record(error, state, &old));
    assert_int_equal(access(scratch("state/used/10"), F_OK), 0);
    MUST(replay_clear(error, state));
    assert_int_not_equal(access(scratch("state/used/10"), F_OK), 0);
    ENDS(replay_check(error, state, &live), REASON_REPLAYED, "already opened");
    ENDS(replay_check(error, state, &old), REASON_REPLAYED, "set back");
    ENDS(replay_record(error, state, &old), REASON_REPLAYED, "set back");
    MUST(replay_check(error, state, &later));

    write_file("state/used/cleared", "damaged");
    ENDS(replay_check(error, state, &later), REASON_REPLAYED, "set back");
    MUST(replay_record(error, state, &(struct token){.jws.signed_part = bytes_of("new"), .expires = live.expires}));
}
