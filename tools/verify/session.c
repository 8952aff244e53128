/* The tasks that record a session. */
#include "common/session/store.h"
#include "tools/verify/verify.h"

static struct session *read_request(struct error *error, const struct task *task)
{
    const char *record = task->request.field[REPLY_SESSION].data;

    return session_decode(error, bytes_of(record ? record : ""), "the session's record");
}

static void add_log_line(struct task *task, const struct session *session, const char *event)
{
    const struct log_line line = session_log_line(session, event);

    task->reply.field[REPLY_LOG_LINE] = bytes_of(xformat("%s", line.text));
}

bool verify_open_session(struct error *error, struct task *task)
{
    struct session *session = read_request(error, task);

    if (!session)
        return false;
    task->reply.field[REPLY_USERNAME] = bytes_of(session->username);
    if (!session_record_open(error, session))
        return false;
    task->reply.field[REPLY_SESSION] = session_encode(session);
    add_log_line(task, session, "opened");
    return true;
}

bool verify_close_session(struct error *error, struct task *task)
{
    struct session *session = read_request(error, task);

    if (!session)
        return false;
    add_log_line(task, session, "closed");
    return session_record_close(error, session);
}
