#include "pam/browser.h"

#include <stdio.h>
#include <sys/utsname.h>

#include "pam/conversation.h"

enum {
    MAX_NAME_BYTES = 64,
    MAX_NOTE_BYTES = 1200,
};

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

/* An `ok` of the earlier tasks must never pass for a decision. */
static bool got(struct reply *reply, enum verifier_tag tag)
{
    if (reply->reason == REASON_OK && !reply_text(reply, tag))
        reply_refuse(reply, REASON_UNAVAILABLE, "the verifier's reply for browser sign-in is not complete");
    return reply->reason == REASON_OK;
}

static void abandon(const struct attempt *attempt, const char *cause, struct reply *reply)
{
    reply_refuse(reply, REASON_EXPIRED, "the browser sign-in was abandoned%s%s", cause ? ": " : " at its prompt",
                 cause ? cause : "");
    reply->frame.field[REPLY_SOURCE] = bytes_of(attempt->options.device);
}

void browser_sign_in(const struct attempt *attempt, struct hangup *hangup, struct reply *reply)
{
    verifier_call(attempt, TASK_BROWSER_START, &(struct frame){0}, reply);
    if (!got(reply, REPLY_LINK) || !got(reply, REPLY_USER_CODE) || !got(reply, REPLY_DEVICE_CODE))
        return;
    if (!show_link(attempt, reply_text(reply, REPLY_LINK), reply_text(reply, REPLY_USER_CODE),
                   reply_text(reply, REPLY_QR_CODE))) {
        abandon(attempt, NULL, reply);
        return;
    }
    hangup_watch(hangup, attempt->ssh_connection);
    verifier_call_until(attempt, TASK_BROWSER_WAIT,
                        &(struct frame){{[REQUEST_DEVICE_CODE] = reply->frame.field[REPLY_DEVICE_CODE]}}, hangup,
                        reply);

    const char *cause = hangup_cause(hangup);
    if (cause)
        abandon(attempt, cause, reply);
    if (!got(reply, REPLY_TOKEN))
        return;

    struct frame request = {{[REQUEST_TOKEN] = reply->frame.field[REPLY_TOKEN], [REQUEST_FROM_BROWSER] = bytes_of("")}};
    verifier_call(attempt, TASK_DECIDE, &request, reply);
}
