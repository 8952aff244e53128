/* What is known about one session, as JSON and as a log line. */
#include "host/sessions/record.h"

#include <inttypes.h>

#include "common/nolibs/clock.h"
#include "common/util/text.h"

#define MEMBER(name) offsetof(struct session, name)
#define MAX_NUMBER (INT64_C(1) << 50) /* so that seconds can become milliseconds, and be added */

/* A session outlives an upgrade, so these keys keep their meaning. */
static const struct record_field {
    const char *key;
    enum {
        TEXT,
        TEXTS,
        NUMBER,
        FLAG,
    } type;
    unsigned offset;
    bool is_optional; /* NULL, 0 or false if the key is missing */
} fields[] = {
    {"id", TEXT, MEMBER(id), .is_optional = true},
    {"config", TEXT, MEMBER(config)},
    {"source", TEXT, MEMBER(source)},
    {"username", TEXT, MEMBER(username)},
    {"token", TEXT, MEMBER(token_id)},
    {"signInTime", NUMBER, MEMBER(sign_in_time), .is_optional = true},
    {"signInToken", TEXT, MEMBER(sign_in_token_id), .is_optional = true},
    {"claims", TEXT, MEMBER(claims)},
    {"groups", TEXTS, MEMBER(groups)},
    {"unixGroups", TEXTS, MEMBER(unix_groups)},
    {"account", TEXT, MEMBER(account)},
    {"service", TEXT, MEMBER(service)},
    {"rhost", TEXT, MEMBER(rhost), .is_optional = true},
    {"rport", TEXT, MEMBER(rport), .is_optional = true},
    {"audience", TEXT, MEMBER(audience), .is_optional = true},
    {"serverPort", TEXT, MEMBER(server_port), .is_optional = true},
    {"sharesAccount", FLAG, MEMBER(shares_account), .is_optional = true},
    {"maxSession", NUMBER, MEMBER(max_session), .is_optional = true},
    {"inside", TEXT, MEMBER(inside), .is_optional = true},
    {"insideIsOwner", FLAG, MEMBER(inside_is_owner)},
    {"auditSession", NUMBER, MEMBER(audit_session)},
    {"ownsAuditSession", FLAG, MEMBER(owns_audit_session)},
    {"bootId", TEXT, MEMBER(boot_id), .is_optional = true},
    {"pidNamespace", TEXT, MEMBER(pid_namespace), .is_optional = true},
    {"pid", NUMBER, MEMBER(application.pid)},
    {"pidStart", NUMBER, MEMBER(application.start)},
    {"started", NUMBER, MEMBER(started)},
    {"startedAfterBootMs", NUMBER, MEMBER(started_ms)},
    {"closed", FLAG, MEMBER(closed)},
};

struct bytes session_encode(const struct session *session)
{
    json_t *object = json_object();

    for (const struct record_field *field = fields; field < fields + COUNT(fields); field++) {
        const void *value = (const char *)session + field->offset;

        if (field->type == TEXTS)
            json_object_set_new(object, field->key, json_from_list(value));
        else if (field->type == NUMBER)
            json_object_set_new(object, field->key, json_integer(*(const int64_t *)value));
        else if (field->type == FLAG)
            json_object_set_new(object, field->key, json_boolean(*(const bool *)value));
        else
            json_set_text(object, field->key, *(const char *const *)value);
    }
    return bytes_of(json_show(object));
}

static bool decode_field(const struct record_field *field, const json_t *value, void *out)
{
    if (!value)
        return field->is_optional;
    switch (field->type) {
    case TEXTS:
        return json_to_list(value, out);
    case NUMBER:
        *(int64_t *)out = json_integer_value(value);
        return json_is_integer(value) && json_integer_value(value) >= 0 && json_integer_value(value) <= MAX_NUMBER;
    case FLAG:
        *(bool *)out = json_is_true(value);
        return json_is_boolean(value);
    default:
        *(const char **)out = json_string_value(value);
        return json_is_string(value);
    }
}

struct session *session_decode(struct error *error, struct bytes text, const char *what)
{
    const json_t *object = json_read_object(error, text, REASON_UNAVAILABLE, what);
    struct session *session = xalloc(sizeof(*session));

    if (!object)
        return NULL;
    for (const struct record_field *field = fields; field < fields + COUNT(fields); field++) {
        if (!decode_field(field, json_object_get(object, field->key), (char *)session + field->offset)) {
            error_set(error, REASON_UNAVAILABLE, "%s has no usable \"%s\"", what, field->key);
            return NULL;
        }
    }
    session->parsed_claims = xalloc(sizeof(*session->parsed_claims));
    /* Every process that no login started has the unset id. */
    session->owns_audit_session &= session->audit_session != NO_AUDIT_SESSION;
    return session;
}

const json_t *session_claims(struct error *error, const struct session *session)
{
    if (!*session->parsed_claims)
        *session->parsed_claims =
            json_read_object(error, bytes_of(session->claims), REASON_UNAVAILABLE, "the session's record of claims");
    return *session->parsed_claims;
}

struct log_line session_log_line(const struct session *session, const char *event)
{
    const char *audit_key = "inherited_audit_session";
    struct log_line line = {0};

    if (session->owns_audit_session)
        audit_key = "audit_session";
    log_line_add(&line, "session", event, LOG_SHORT);
    log_line_add(&line, "id", session->id, LOG_SHORT);
    log_line_add(&line, "service", session->service, LOG_SHORT);
    log_line_add(&line, "account", session->account, LOG_SHORT);
    log_line_add(&line, "rhost", session->rhost, LOG_SHORT);
    log_line_add(&line, "rport", session->rport, LOG_SHORT);
    log_line_add(&line, "pid", xformat("%" PRId64, session->application.pid), LOG_SHORT);
    if (session->audit_session != NO_AUDIT_SESSION)
        log_line_add(&line, audit_key, xformat("%" PRId64, session->audit_session), LOG_SHORT);
    log_line_add(&line, "source", session->source, LOG_SHORT);
    log_line_add(&line, "username", session->username, LOG_LONG);
    log_line_add(&line, "token", session->token_id, LOG_SHORT);
    log_line_add(&line, "inside", session->inside, LOG_SHORT);
    return line;
}

bool session_is_sudo_or_su(const struct session *session)
{
    static const void *services[] = {"sudo", "sudo-i", "su", "su-l"};

    if (session->owns_audit_session)
        return false;
    return session->inside || list_has(&(struct list){.at = services, .count = COUNT(services)}, session->service);
}

bool session_is_in_own_login(const struct session *session, const struct session *login)
{
    if (session->owns_audit_session || !login->owns_audit_session || session->audit_session != login->audit_session)
        return false;
    return text_is(session->username, login->username) && text_is(session->source, login->source);
}

int64_t session_age_ms(const struct session *session)
{
    return clock_boot_ms() - session->started_ms;
}
