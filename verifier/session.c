/* The tasks that record a session. */
#include "host/sessions/store.h"
#include "verifier/verifier.h"

static struct session *read_request(struct error *error, const struct task *task)
{
    return session_decode(error, bytes_of(request_text(task, REPLY_SESSION)), "the session's record");
}

static void add_log_line(struct task *task, const struct session *session, const char *event, const char *detail)
{
    struct log_line line = session_log_line(session, event);

    log_line_add_detail(&line, detail);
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

    /* A failure here does not refuse the login: where /tmp cannot be written, tmux cannot start either. */
    struct error failure = {0};
    if (session->shares_account)
        task->reply.field[REPLY_TMUX_DIRECTORY] = bytes_of(tmux_directory_make(&failure, session));
    add_log_line(task, session, "opened", failure.detail);
    return true;
}

bool verify_close_session(struct error *error, struct task *task)
{
    struct session *session = read_request(error, task);

    if (!session)
        return false;
    add_log_line(task, session, "closed", NULL);
    return session_record_close(error, session);
}
