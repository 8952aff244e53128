/* Whole decisions with a jwksFile, which need no helper. */
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/decide.h"
#include "common/policy/used.h"
#include "tests/fuzz/faults.h"
#include "tests/unit/signer.h"

static const struct config *load(struct job *job, const char *issuer_keys)
{
    const char *text = job_format(job,
                                  "version: 1\nstateDir: state\n"
                                  "issuers: [{name: a, issuerUrl: 'https://a', clientId: a, jwksFile: keys, %s}]\n"
                                  "bindings: [{from: a, users: ['https://a#ann'], roles: [r]}]\n"
                                  "roles: {r: {services: [sshd], accounts: [ops]}}",
                                  issuer_keys);
    const struct config *config = config_load(job, write_file(job, "config", text));

    MUST(config);
    write_file(job, "keys", json_show(job, signer_set(job, "ES256", "{}")));
    return config;
}

static json_t *claims_with(struct job *job, const char *changes)
{
    return changed(
        job, job_format(job, "{'iss':'https://a','aud':'a','sub':'ann','exp':%lld}", (long long)time(NULL) + 3600),
        changes);
}

static struct question question_with(struct job *job, const char *changes)
{
    return (struct question){{sign(job, "ES256", "{}", claims_with(job, changes))}, "ops", "sshd"};
}

static bool allows(struct job *job, const struct config *config, struct question question)
{
    return decide(job, config, &question, &(struct decision){0}) == REASON_OK;
}

TEST(decide_traces_each_step_of_a_login)
{
    const struct question question = question_with(job, "{}");
    struct decision decision;
    struct list steps = {0};

    job->tracing = true;
    MUST(decide(job, load(job, ""), &question, &decision) == REASON_OK);
    assert_true(decision.verified);
    assert_string_equal(decision.identity.username, "https://a#ann");
    assert_list(&decision.holding.names, "r");
    for (const struct finding *finding = job->trace; finding; finding = finding->next)
        list_add(job, &steps, finding->ok ? finding->step : "failed");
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
    const struct config *config = load(job, "requiredClaims: {sub: {glob: 'a*'}}");
    struct decision decision;

    for (size_t i = 0; i < COUNT(rows); i++) {
        const struct question question = {
            {sign(job, "ES256", rows[i].header, claims_with(job, rows[i].claims))}, "ops", "sshd"};

        assert_string_equal(reason_name(decide(job, config, &question, &decision)), reason_name(rows[i].reason));
        assert_string_equal(job->failure.step, rows[i].step);
        CHECK(decision.verified == rows[i].verified, rows[i].claims);
    }
}

TEST(decide_blames_a_useless_key_file_on_the_config)
{
    const struct config *config = load(job, "");

    write_file(job, "keys", "{\"keys\": []}");
    ENDS(allows(job, config, question_with(job, "{}")), REASON_CONFIG, "has no usable key");
    write_file(job, "keys", "<html>");
    ENDS(allows(job, config, question_with(job, "{}")), REASON_CONFIG, "keys is not valid JSON");
}

TEST(decide_blames_the_prompt_only_for_a_token_that_is_cut)
{
    const struct config *config = load(job, "");
    struct question question = question_with(job, "{}"), foreign = question_with(job, "{'aud':'b'}");
    const char *whole = question.answer.token;

    question.answer.cut_at = foreign.answer.cut_at = 1023;
    MUST(allows(job, config, question));
    ENDS(allows(job, config, foreign), REASON_AUDIENCE, "holds no audience");
    for (size_t size = 1; size < strlen(whole); size++) {
        question.answer.token = text_slice(job, whole, size);
        ENDS(allows(job, config, question), REASON_TRUNCATED, "cut at 1023 bytes");
    }
}

TEST(decide_is_right_or_unavailable_when_an_allocation_fails)
{
    const struct question questions[] = {question_with(job, "{}"), question_with(job, "{'sub':'bob'}")};
    const enum reason right[] = {REASON_OK, REASON_NO_ROLE};
    const char *path = load(job, "")->node->file;

    for (size_t i = 0; i < COUNT(questions); i++) {
        for (size_t at = 1, count = 0; count + 1 >= at; at++) {
            struct job trial;

            job_start(&trial);
            faults_start((struct fault){at, false});

            const struct config *config = config_load(&trial, path);
            enum reason reason =
                config ? decide(&trial, config, &questions[i], &(struct decision){0}) : job_outcome(&trial, false);
            count = faults_stop();
            job_finish(&trial);
            CHECK(reason == right[i] || (reason == REASON_UNAVAILABLE && at <= count),
                  job_format(job, "allocation %zu", at));
        }
    }
}

TEST(single_use_is_spent_only_by_a_real_login)
{
    const struct config *config = load(job, "singleUse: true");
    const json_t *claims = claims_with(job, "{}");
    const struct answer answer = {sign(job, "ES256", "{}", claims)}, resigned = {sign(job, "ES256", "{}", claims)};

    ENDS(allows(job, config, (struct question){answer, "root", "sshd"}), REASON_NO_ROLE, "root");
    MUST(allows(job, config, (struct question){answer, "ops", "sshd", .dry_run = true}));
    assert_int_not_equal(access(scratch(job, "state"), F_OK), 0);
    MUST(allows(job, config, (struct question){answer, "ops", "sshd"}));
    ENDS(allows(job, config, (struct question){answer, "ops", "sshd"}), REASON_REPLAYED, "already opened");
    ENDS(allows(job, config, (struct question){answer, "ops", "sshd", .dry_run = true}), REASON_REPLAYED,
         "already opened");
    assert_string_not_equal(answer.token, resigned.token);
    ENDS(allows(job, config, (struct question){resigned, "ops", "sshd"}), REASON_REPLAYED, "already opened");
    MUST(allows(job, config, question_with(job, "{'jti':'2'}")));
}

TEST(single_use_refuses_a_login_that_it_cannot_record)
{
    const struct config *config = load(job, "singleUse: true");
    const struct question question = question_with(job, "{}");

    write_file(job, "state", "not a directory");
    ENDS(allows(job, config, question), REASON_UNAVAILABLE, "Not a directory");
    unlink(scratch(job, "state"));
    mkdir(scratch(job, "state"), 0700);
    chmod(scratch(job, "state"), 0777);
    ENDS(allows(job, config, question), REASON_CONFIG, "not trusted");
}

static struct token expiring(const char *signed_part, int64_t expires)
{
    return (struct token){.jws.signed_part = bytes_of(signed_part), .expires = {true, expires}};
}

TEST(single_use_records_are_cleared_without_freeing_their_tokens)
{
    const struct token live = expiring("live", time(NULL) + 3600), old = expiring("old", 6000),
                       later = expiring("later", 6001);
    const char *state = scratch(job, "state");

    MUST(used_clear(job, state));
    MUST(used_claim(job, state, &live) && used_claim(job, state, &old));
    assert_int_equal(access(scratch(job, "state/used/10"), F_OK), 0);
    MUST(used_clear(job, state));
    assert_int_not_equal(access(scratch(job, "state/used/10"), F_OK), 0);
    ENDS(used_check(job, state, &live), REASON_REPLAYED, "already opened");
    ENDS(used_check(job, state, &old), REASON_REPLAYED, "set back");
    ENDS(used_claim(job, state, &old), REASON_REPLAYED, "set back");
    MUST(used_check(job, state, &later));

    write_file(job, "state/used/cleared", "damaged");
    ENDS(used_check(job, state, &later), REASON_REPLAYED, "set back");
    MUST(used_claim(job, state, &(struct token){.jws.signed_part = bytes_of("new"), .expires = live.expires}));
}
