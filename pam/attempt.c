/* One call of pam_sm_authenticate(): asking the client, having the token judged, and the result code. */
#include <security/pam_ext.h>
#include <stdlib.h>
#include <string.h>

#include "common/nolibs/authtok.h"
#include "pam/internal.h"

/* If this PAM data is set, the client has sent a token, or was told why it needs one. */
#define HAS_EXPLAINED "pam_k8s_oidc.has_explained"

#define SSHD_JUNK "\b\n\r\177" /* the start of what sshd puts in place of an answer */

enum {
    MAX_MESSAGE_BYTES = 1200 /* enough for a sign-in link */
};

char *conversation_ask(const struct attempt *attempt, const char *format, ...)
{
    char *answer = NULL;
    va_list args;

    va_start(args, format);
    int result = pam_vprompt(attempt->pamh, PAM_PROMPT_ECHO_OFF, &answer, format, args);
    va_end(args);
    if (result == PAM_SUCCESS)
        return answer;
    conversation_forget(answer);
    return NULL;
}

void conversation_forget(char *answer)
{
    if (answer)
        explicit_bzero(answer, strlen(answer));
    free(answer);
}

void conversation_tell(const struct attempt *attempt, const char *message)
{
    char escaped[ESCAPED_SIZE(MAX_MESSAGE_BYTES)];

    /* sudo always asks for silence, but it does show messages, and its user has no other way to learn the cause. */
    if (message && (!attempt->silent || attempt->from_sudo))
        pam_prompt(attempt->pamh, PAM_ERROR_MSG, NULL, "pam_k8s_oidc: %s",
                   text_escape_into(escaped, message, "", MAX_MESSAGE_BYTES));
}

/* sshd sets this terminal. Its service can have any name, and pamtester can use the name "sshd" too. */
bool application_is_sshd(const pam_handle_t *pamh)
{
    const char *terminal = NULL;

    pam_get_item(pamh, PAM_TTY, (const void **)&terminal);
    return text_is(terminal, "ssh");
}

/* Paths must be absolute. A relative path would start at the working directory of whoever ran sudo. */
struct options attempt_options(int argc, const char **argv)
{
    struct options options = {.config = DEFAULT_CONFIG_PATH};

    for (int i = 0; i < argc; i++) {
        const char *argument = argv[i];

        if (text_after(argument, "config=/"))
            options.config = text_after(argument, "config=");
        else if (text_after(argument, "helper=/"))
            options.helper = text_after(argument, "helper=");
        else if (text_after(argument, "device="))
            options.device = text_after(argument, "device=");
        else if (text_after(argument, "require_group="))
            options.require_group = text_after(argument, "require_group=");
        else if (text_is(argument, "debug"))
            options.debug = true;
        else if (text_is(argument, "use_first_pass"))
            options.use_first_pass = true;
        else if (text_is(argument, "use_session"))
            options.use_session = true;
        else if (!text_is(argument, "try_first_pass"))
            options.bad_argument = argument;
    }
    return options;
}

/*
 * For an account that does not exist, sshd gives PAM junk in place of each answer, so this module sends no further
 * prompt or message. A further prompt or message would therefore show a stranger that the account exists. So over sshd,
 * an account that no role could open is made to look as if it did not exist.
 */
static bool hides_account(const struct attempt *attempt, const struct verifier_reply *reply)
{
    return attempt->from_sshd && !reply_text(reply, REPLY_MAY_OPEN);
}

/*
 * Asks for the token's other parts, and has the token judged. `reason` is the result of adding the first part. Returns
 * whether the account must stay hidden.
 */
static bool judge_token(const struct attempt *attempt, struct authtok *authtok, enum reason reason,
                        struct verifier_reply *reply)
{
    if (attempt->from_sshd && (reason != REASON_OK || authtok->total > 1)) {
        verifier_call(attempt, TASK_LOOK_UP, &(struct frame){0}, reply);
        if (hides_account(attempt, reply))
            return true;
    }
    while (reason == REASON_OK && authtok->parts < authtok->total) {
        char *answer = conversation_ask(attempt, PART_PROMPT, authtok->parts + 1, authtok->total);

        reason = authtok_add(authtok, answer);
        conversation_forget(answer);
    }
    if (reason != REASON_OK) {
        reply_refuse(reply, reason, "%s", authtok->problem);
        return false;
    }
    verifier_decide(attempt, authtok->token, authtok->cut_at, reply);
    return hides_account(attempt, reply);
}

/* From here on no later module can see the token, whatever happens. */
static void remove_authtok(const struct attempt *attempt)
{
    pam_set_item(attempt->pamh, PAM_AUTHTOK, NULL);
    pam_set_data(attempt->pamh, HAS_EXPLAINED, NULL, NULL);
}

/* `answer` is the token, or its first part. Returns whether the account must stay hidden. */
static bool take_token(const struct attempt *attempt, const char *answer, struct verifier_reply *reply)
{
    struct authtok *authtok = calloc(1, sizeof(*authtok));

    if (!authtok) {
        remove_authtok(attempt);
        reply_refuse(reply, REASON_UNAVAILABLE, "out of memory");
        return false;
    }

    enum reason reason = authtok_add(authtok, answer);
    remove_authtok(attempt); /* only now, because libpam frees `answer` */

    bool hidden = judge_token(attempt, authtok, reason, reply);
    explicit_bzero(authtok->token, strlen(authtok->token));
    free(authtok);
    return hidden;
}

/* The rest of the stack then asks, waits and fails as it does for an account that does not exist. */
static int pass_on_junk(const struct attempt *attempt)
{
    char junk[sizeof(SSHD_JUNK) + NONCE_SIZE] = SSHD_JUNK;

    /* The junk ends in a nonce, so that it is nobody's password. */
    if (!nonce_make(junk + strlen(junk)) || pam_set_item(attempt->pamh, PAM_AUTHTOK, junk) != PAM_SUCCESS)
        return PAM_AUTH_ERR;
    return PAM_CRED_INSUFFICIENT;
}

/* Leaves the grant or tells the client why not, writes the audit line, and returns the result code. */
static int conclude(const struct attempt *attempt, struct verifier_reply *reply, bool hidden)
{
    if (reply->reason == REASON_OK && !grant_prepare(attempt, reply))
        reply_refuse(reply, REASON_UNAVAILABLE, "out of memory");
    audit_decision(attempt, reply);
    if (reply->reason == REASON_OK)
        return PAM_SUCCESS;
    /* Without a config, every account is hidden, and every client is told the same. See pass_on(). */
    if (!hidden || !reply_text(reply, REPLY_HAS_CONFIG))
        conversation_tell(attempt, reply_text(reply, REPLY_MESSAGE));
    if (hidden)
        return pass_on_junk(attempt);
    if (reply->reason == REASON_UNAVAILABLE)
        return PAM_AUTHINFO_UNAVAIL;
    if (reply->reason == REASON_CONFIG)
        return PAM_SERVICE_ERR;
    return PAM_AUTH_ERR;
}

/* The answer stays in PAM_AUTHTOK for the next module. */
static int pass_on(const struct attempt *attempt, const char *answer, struct verifier_reply *reply)
{
    /* sshd's junk is as long as the answer that it replaces, so this may have been a token. */
    if (attempt->from_sshd && strlen(answer) >= MIN_TOKEN_BYTES) {
        verifier_call(attempt, TASK_LOOK_UP, &(struct frame){0}, reply);
        if (!reply_text(reply, REPLY_HAS_CONFIG))
            conversation_tell(attempt, CANNOT_CHECK);
    }
    if (text_after(answer, SSHD_JUNK))
        audit_notice(attempt,
                     "sshd withheld the answer: the account does not exist in passwd, or sshd_config denies it");
    else if (attempt->options.debug)
        audit_notice(attempt, "the answer is left for the next module");
    return PAM_CRED_INSUFFICIENT;
}

static int no_answer(const struct attempt *attempt)
{
    static const char too_long[] = "no answer arrived; sudo drops one of over 511 bytes, so send a token with "
                                   "pam-k8s-oidc run or pam-k8s-oidc split";
    /* use_session goes with sudo's noninteractive_auth, so `sudo -n` gets here too. */
    static const char no_session[] = "no answer arrived, and you are in no session that can stand in for a token now; "
                                     "log in again, or send a token with pam-k8s-oidc run or pam-k8s-oidc split";
    const char *message = too_long;
    const void *unused;

    if (attempt->options.use_session)
        message = no_session;

    /* After a refusal sudo asks again. A client that has nothing more to send has been told why already. */
    if (attempt->from_sudo && pam_get_data(attempt->pamh, HAS_EXPLAINED, &unused) != PAM_SUCCESS) {
        audit_notice(attempt, message);
        conversation_tell(attempt, message);
    } else {
        audit_notice(attempt, "no answer arrived: the conversation failed");
    }
    return PAM_CONV_ERR;
}

/* Whether the caller's session stands in for a token. If it does not, the reply is empty again. */
static bool use_session(const struct attempt *attempt, struct verifier_reply *reply)
{
    const char *authtok = NULL;

    verifier_call(attempt, TASK_USE_SESSION, &(struct frame){0}, reply);
    if (reply->reason != REASON_OK) {
        /* Being in no session is usual. */
        if (reply->reason != REASON_NOT_A_TOKEN || attempt->options.debug)
            audit_task(attempt, "use_session", "no", reply);
        if (reply->reason == REASON_NO_ROLE && reply_text(reply, REPLY_MESSAGE)) {
            conversation_tell(attempt, reply_text(reply, REPLY_MESSAGE));
            pam_set_data(attempt->pamh, HAS_EXPLAINED, NULL, NULL);
        }
        reply_forget(reply);
        return false;
    }
    /* An earlier module may have asked, and left a token that the later modules must not see. */
    pam_get_item(attempt->pamh, PAM_AUTHTOK, (const void **)&authtok);
    if (authtok && authtok_is_token(authtok))
        remove_authtok(attempt);
    return true;
}

static int use_browser(const struct attempt *attempt, struct verifier_reply *reply)
{
    struct hangup hangup = {0};

    browser_sign_in(attempt, &hangup, reply);
    int result = conclude(attempt, reply, false);
    hangup_release(&hangup);
    return result;
}

static bool asks_for_browser(const struct attempt *attempt, const char *answer)
{
    if (!attempt->options.device)
        return false;
    /* sshd's junk for white space is not white space, so over sshd only Enter starts a sign-in. */
    if (!attempt->from_sshd)
        answer += strspn(answer, SPACES);
    return *answer == '\0';
}

static int authenticate(const struct attempt *attempt, struct verifier_reply *reply)
{
    const char *prompt = attempt->options.device ? BROWSER_PROMPT : NULL;
    const char *answer = NULL;

    if (attempt->options.use_session && !attempt->from_sshd && use_session(attempt, reply))
        return conclude(attempt, reply, false);
    if (pam_get_authtok(attempt->pamh, PAM_AUTHTOK, &answer, prompt) != PAM_SUCCESS || !answer) {
        if (attempt->options.use_first_pass)
            return pass_on(attempt, "", reply);
        return no_answer(attempt);
    }
    if (authtok_is_token(answer)) {
        bool hidden = take_token(attempt, answer, reply);

        return conclude(attempt, reply, hidden);
    }
    if (!asks_for_browser(attempt, answer))
        return pass_on(attempt, answer, reply);
    remove_authtok(attempt);
    return use_browser(attempt, reply);
}

int attempt_run(pam_handle_t *pamh, int flags, int argc, const char **argv)
{
    struct attempt attempt = {
        .pamh = pamh, .options = attempt_options(argc, argv), .silent = (flags & (int)PAM_SILENT) != 0};
    const char *rhost = NULL;
    struct verifier_reply reply = {0};

    if (pam_get_item(pamh, PAM_SERVICE, (const void **)&attempt.service) != PAM_SUCCESS || !attempt.service)
        return PAM_USER_UNKNOWN;
    if (pam_get_user(pamh, &attempt.account, NULL) != PAM_SUCCESS || !attempt.account)
        return PAM_USER_UNKNOWN;
    attempt.from_sudo = text_is(attempt.service, "sudo") || text_is(attempt.service, "sudo-i");
    attempt.from_sshd = application_is_sshd(pamh);
    pam_get_item(pamh, PAM_RHOST, (const void **)&rhost);
    if (rhost && *rhost)
        attempt.rhost = rhost;
    /* The variable is read now, because ~/.pam_environment can forge it before the session opens. */
    if (attempt.from_sshd)
        attempt.ssh_connection = pam_getenv(pamh, "SSH_CONNECTION");

    int result = authenticate(&attempt, &reply);
    reply_forget(&reply);
    return result;
}
