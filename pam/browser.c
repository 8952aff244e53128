/* Browser sign-in: shows the link, and waits for the approval or for the person to leave. */
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include "common/nolibs/ascii.h"
#include "pam/internal.h"

enum {
    FDS_TO_SEARCH = 64, /* sshd keeps the connection in one of its first few descriptors */
    PORT_SIZE = 8,
    MAX_NAME_BYTES = 64, /* of the account and of the host, in the prompt */
    MAX_NOTE_BYTES = 1200,
};

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

static bool has_port(const struct sockaddr_storage *address, socklen_t size, const char *port)
{
    char found[PORT_SIZE];

    if (address->ss_family != AF_INET && address->ss_family != AF_INET6)
        return false;
    if (getnameinfo((const struct sockaddr *)address, size, NULL, 0, found, sizeof(found), NI_NUMERICSERV) != 0)
        return false;
    return text_is(found, port);
}

static bool connects_ports(int fd, const char *client_port, const char *server_port)
{
    struct sockaddr_storage client = {0}, server = {0};
    socklen_t client_size = sizeof(client), server_size = sizeof(server);

    if (getpeername(fd, (struct sockaddr *)&client, &client_size) != 0)
        return false;
    if (getsockname(fd, (struct sockaddr *)&server, &server_size) != 0)
        return false;
    return has_port(&client, client_size, client_port) && has_port(&server, server_size, server_port);
}

/* Finds sshd's socket, which this process has inherited. `ssh_connection` is "CLIENT PORT SERVER PORT". */
static int find_connection(const char *ssh_connection)
{
    char client_port[PORT_SIZE], server_port[PORT_SIZE];

    if (!ssh_connection || sscanf(ssh_connection, "%*s %7s %*s %7s", client_port, server_port) != 2)
        return -1;
    for (int fd = 0; fd < FDS_TO_SEARCH; fd++)
        if (connects_ports(fd, client_port, server_port))
            return fd;
    return -1;
}

/* Holds back the signals that end a login, so that the audit line comes first. `ssh_connection` may be NULL. */
static void hangup_watch(struct hangup *hangup, const char *ssh_connection)
{
    hangup->connection = find_connection(ssh_connection);
    sigemptyset(&hangup->signals);
    for (size_t i = 0; i < COUNT(ending_signals); i++) {
        struct sigaction action;

        /* A blocked signal becomes pending even if it is ignored, as SIGHUP is under nohup. */
        if (sigaction(ending_signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&hangup->signals, ending_signals[i]);
    }
    hangup->watching = pthread_sigmask(SIG_BLOCK, &hangup->signals, &hangup->old_mask) == 0;
}

const char *hangup_cause(const struct hangup *hangup)
{
    /* POLLRDHUP reads none of sshd's data. */
    struct pollfd connection = {.fd = hangup->connection, .events = POLLRDHUP};
    sigset_t pending;

    if (!hangup->watching)
        return NULL;
    if (poll(&connection, 1, 0) > 0)
        return "the ssh client has gone";
    sigpending(&pending);
    for (size_t i = 0; i < COUNT(ending_signals); i++)
        if (sigismember(&hangup->signals, ending_signals[i]) && sigismember(&pending, ending_signals[i]))
            return "the application was interrupted";
    return NULL;
}

void hangup_release(struct hangup *hangup)
{
    if (hangup->watching)
        pthread_sigmask(SIG_SETMASK, &hangup->old_mask, NULL);
    hangup->watching = false;
}

/* Returns whether the person has pressed Enter. The verifier has made the link and the code safe for a terminal. */
static bool show_link(const struct attempt *attempt, const char *link, const char *code, const char *qr_code)
{
    char account[ESCAPED_SIZE(MAX_NAME_BYTES)], host[ESCAPED_SIZE(MAX_NAME_BYTES)], note[MAX_NOTE_BYTES];
    struct utsname names = {0};

    uname(&names);
    text_escape_into(account, attempt->account, "", MAX_NAME_BYTES);
    text_escape_into(host, names.nodename, "", MAX_NAME_BYTES);
    /* sudo -p, SUDO_PROMPT and passprompt_override replace every prompt, but no message. */
    snprintf(note, sizeof(note), "sign in at %s with the code %s", link, code);
    if (attempt->from_sudo)
        conversation_tell(attempt, note);

    /* All of it is one prompt, because sshd holds back a message until the prompt that follows. */
    char *answer = conversation_ask(attempt,
                                    "Browser sign-in\n%s"
                                    "Open %s\n"
                                    "and confirm the code %s to open the account %s on %s.\n"
                                    "Then press Enter: ",
                                    qr_code ? qr_code : "", link, code, account, host);
    bool answered = answer != NULL;
    conversation_forget(answer);
    return answered;
}

/*
 * Whether the task succeeded and its reply has this field. If not, the reply is a refusal afterwards: the `ok` of a
 * task that only prepares a sign-in must never pass for a decision.
 */
static bool require_field(struct verifier_reply *reply, enum verifier_tag tag)
{
    if (reply->reason == REASON_OK && !reply_text(reply, tag))
        reply_refuse(reply, REASON_UNAVAILABLE, "the verifier's reply for browser sign-in is not complete");
    return reply->reason == REASON_OK;
}

static void abandon(const struct attempt *attempt, const char *cause, struct verifier_reply *reply)
{
    if (cause)
        reply_refuse(reply, REASON_EXPIRED, "the browser sign-in was abandoned: %s", cause);
    else
        reply_refuse(reply, REASON_EXPIRED, "the browser sign-in was abandoned at its prompt");
    reply->frame.field[REPLY_SOURCE] = bytes_of(attempt->options.device);
}

void browser_sign_in(const struct attempt *attempt, struct hangup *hangup, struct verifier_reply *reply)
{
    verifier_call(attempt, TASK_BROWSER_START, &(struct frame){0}, reply);
    if (!require_field(reply, REPLY_LINK) || !require_field(reply, REPLY_USER_CODE) ||
        !require_field(reply, REPLY_DEVICE_CODE))
        return;
    if (!show_link(attempt, reply_text(reply, REPLY_LINK), reply_text(reply, REPLY_USER_CODE),
                   reply_text(reply, REPLY_QR_CODE))) {
        abandon(attempt, NULL, reply);
        return;
    }
    hangup_watch(hangup, attempt->ssh_connection);

    struct frame wait_request = {.field = {[REQUEST_DEVICE_CODE] = reply->frame.field[REPLY_DEVICE_CODE]}};
    verifier_call_until(attempt, TASK_BROWSER_WAIT, &wait_request, hangup, reply);

    const char *cause = hangup_cause(hangup);
    if (cause)
        abandon(attempt, cause, reply);
    if (!require_field(reply, REPLY_TOKEN))
        return;

    struct frame decide_request = {
        .field = {[REQUEST_TOKEN] = reply->frame.field[REPLY_TOKEN], [REQUEST_FROM_BROWSER] = bytes_of("")}};
    verifier_call(attempt, TASK_DECIDE, &decide_request, reply);
}
