/* The input is a session's record. If it can be read, it is logged and judged. */
#include "host/sessions/rejudge.h"
#include "tests/fuzz/fuzz.h"

static void expect_one_line(const struct session *session)
{
    const struct log_line line = session_log_line(session, "opened");

    for (const char *c = line.text; *c; c++)
        EXPECT(*c >= ' ' && *c <= '~');
}

/* A shell is left out, since its newest login is in another file. */
static struct verdict judge(const struct session *session, const struct config *config, enum session_kind kind)
{
    const struct deny_index bans = deny_index_make(&fixed_config()->deny);
    struct judgement judgement = {.session = session,
                                  .config = config,
                                  .bans = &bans,
                                  .owners = map_new(),
                                  .kind = kind,
                                  .note = notes_get(NULL, session)};

    rejudge_prepare(&judgement);

    const struct verdict verdict = rejudge(&judgement, &(struct answers){0});
    EXPECT(verdict_end_ms(&verdict, judgement.note) >= verdict.at_ms);
    EXPECT(verdict.at_ms == NEVER || (verdict.ending.reason && verdict.ending.detail && verdict.ending.message));
    EXPECT(verdict.ending.kind == END_SESSION || session->owns_audit_session);
    return verdict;
}

static bool is_ban(const struct verdict *verdict)
{
    return text_is(verdict->ending.reason, reason_name(REASON_DENIED));
}

bool fuzz_session(struct error *error, struct bytes input)
{
    const struct session *session = session_decode(error, input, "the record");

    if (!session)
        return false;

    const struct bytes encoded = session_encode(session);
    const struct session *again = session_decode(error, encoded, "the record");
    EXPECT(again && text_is(session_encode(again).data, encoded.data));
    EXPECT(!session->owns_audit_session || session->audit_session != NO_AUDIT_SESSION);
    expect_one_line(session);

    const struct verdict open = judge(session, fixed_config(), SESSION_OPEN);
    const struct verdict job = judge(session, fixed_config(), SESSION_JOB);
    const struct verdict broken = judge(session, NULL, SESSION_OPEN);
    EXPECT(is_ban(&open) == is_ban(&job) && (is_ban(&job) || job.at_ms == NEVER));
    EXPECT(is_ban(&broken) || broken.needs_notice || broken.at_ms == NEVER);

    /* The index must find what trying each rule finds. */
    const struct identity then = recorded_identity(session);
    if (then.claims)
        EXPECT(is_ban(&broken) ==
               (deny_evaluate(IGNORE_ERROR, fixed_config(), &then, session->token_id) == RULE_HOLDS));
    if (is_ban(&open))
        return FAIL(error, REASON_DENIED, "%s", open.ending.detail);
    return open.at_ms == NEVER || open.needs_notice || FAIL(error, REASON_NO_ROLE, "%s", open.ending.detail);
}
