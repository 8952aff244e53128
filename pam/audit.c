/* The audit line: `key=value` pairs to syslog's authpriv. */
#include <security/pam_ext.h>
#include <syslog.h>

#include "common/nolibs/log_line.h"
#include "pam/internal.h"

static const struct {
    const char *key;
    enum verifier_tag tag;
    unsigned limit;
    const char *unverified_key; /* for a value from the token, until the token has verified */
} reply_keys[] = {
    {"source", REPLY_SOURCE, LOG_SHORT},
    {"username", REPLY_USERNAME, LOG_LONG},
    {"iss", REPLY_ISS, LOG_SHORT, "unverified_iss"},
    {"sub", REPLY_SUB, LOG_SHORT, "unverified_sub"},
    {"roles", REPLY_ROLES, LOG_LONG},
    {"unanswered", REPLY_UNANSWERED, LOG_LONG},
    {"jti", REPLY_JTI, LOG_SHORT, "unverified_jti"},
    {"pod", REPLY_POD, LOG_SHORT, "unverified_pod"},
    {"run", REPLY_RUN, LOG_SHORT, "unverified_run"},
    {"token", REPLY_TOKEN_ID, LOG_SHORT},
    {"sign_in", REPLY_SIGN_IN_ID, LOG_SHORT},
    {"audience", REPLY_AUDIENCE, LOG_SHORT},
    {"session_id", REPLY_SESSION_ID, LOG_SHORT},
};

static void send_line(const struct attempt *attempt, struct log_line *line, int priority, const char *detail)
{
    log_line_add_detail(line, detail);
    pam_syslog(attempt->pamh, priority, "%s", line->text);
    *line->text = '\0';
}

static void add_login(const struct attempt *attempt, struct log_line *line, enum reason reason)
{
    log_line_add(line, "reason", reason_name(reason), LOG_SHORT);
    log_line_add(line, "service", attempt->service, LOG_SHORT);
    log_line_add(line, "account", attempt->account, LOG_SHORT);
    log_line_add(line, "rhost", attempt->rhost, LOG_SHORT);
}

static void add_reply(struct log_line *line, const struct verifier_reply *reply)
{
    for (size_t i = 0; i < COUNT(reply_keys); i++) {
        const char *key = reply_keys[i].key;

        if (reply_keys[i].unverified_key && !reply_text(reply, REPLY_VERIFIED))
            key = reply_keys[i].unverified_key;
        log_line_add(line, key, reply_text(reply, reply_keys[i].tag), reply_keys[i].limit);
    }
}

/* The trace is a list of strings: a step, its detail, the next step, and so on. */
static void log_trace(const struct attempt *attempt, struct log_line *line, struct bytes trace)
{
    const char *step = frame_next_string(trace, NULL);

    while (step) {
        const char *detail = frame_next_string(trace, step);

        if (!detail)
            return;
        log_line_add(line, "step", step, LOG_SHORT);
        send_line(attempt, line, LOG_DEBUG, detail);
        step = frame_next_string(trace, detail);
    }
}

static int priority_of(enum reason reason)
{
    if (reason == REASON_OK)
        return LOG_INFO;
    if (reason == REASON_CONFIG || reason == REASON_UNAVAILABLE)
        return LOG_ERR;
    return LOG_NOTICE;
}

static void log_reply(const struct attempt *attempt, const char *key, const char *value,
                      const struct verifier_reply *reply)
{
    struct log_line line = {0};

    log_trace(attempt, &line, reply->frame.field[REPLY_TRACE]);
    log_line_add(&line, key, value, LOG_SHORT);
    add_login(attempt, &line, reply->reason);
    add_reply(&line, reply);
    send_line(attempt, &line, priority_of(reply->reason), reply_text(reply, REPLY_DETAIL));
}

void audit_decision(const struct attempt *attempt, const struct verifier_reply *reply)
{
    if (reply->reason == REASON_OK)
        log_reply(attempt, "result", "allowed", reply);
    else
        log_reply(attempt, "result", "refused", reply);
}

void audit_task(const struct attempt *attempt, const char *key, const char *failure, const struct verifier_reply *reply)
{
    const char *text = reply_text(reply, REPLY_LOG_LINE);
    char escaped[ESCAPED_SIZE(sizeof(struct log_line))];

    if (text)
        pam_syslog(attempt->pamh, LOG_INFO, "%s", text_escape_into(escaped, text, "", sizeof(struct log_line)));
    if (reply->reason != REASON_OK)
        log_reply(attempt, key, failure, reply);
}

void audit_notice(const struct attempt *attempt, const char *detail)
{
    struct log_line line = {0};

    log_line_add(&line, "result", "refused", LOG_SHORT);
    add_login(attempt, &line, REASON_NOT_A_TOKEN);
    send_line(attempt, &line, LOG_NOTICE, detail);
}
