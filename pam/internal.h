/* What the files of the module share. It runs inside the application, so it uses only libpam and libc. */
#ifndef PAM_INTERNAL_H
#define PAM_INTERNAL_H

#include <security/pam_modules.h>
#include <signal.h>
#include <stdbool.h>

#include "common/nolibs/ascii.h"
#include "common/nolibs/reason.h"
#include "common/nolibs/subprocess.h"
#include "common/nolibs/verifier_protocol.h"

/* One call of pam_sm_authenticate(), from the first prompt to the result code. */

struct options {
    const char *config, *helper, *device; /* the last two may be NULL */
    const char *require_group;            /* names with commas between; or NULL */
    bool debug, use_first_pass, use_session;
    const char *wrong; /* an argument that is not understood */
};

struct attempt {
    pam_handle_t *pamh;
    struct options options;
    const char *account, *service;
    const char *rhost, *ssh_connection; /* each may be NULL */
    bool silent, from_sudo, from_sshd;
};

struct options attempt_options(int argc, const char **argv);

int attempt_run(pam_handle_t *pamh, int flags, int argc, const char **argv);

/* Notices that the person has gone during a long wait. PAM has no call for that, and sshd and sudo do not look. */

/* All zeroes watches nothing. */
struct hangup {
    bool watching;
    int connection; /* sshd's socket to the client, or -1 */
    sigset_t signals, old_mask;
};

/* What has happened, such as "the ssh client has gone". NULL if nothing has. */
const char *hangup_cause(const struct hangup *hangup);

/* The application now gets any signal that was held back, and may end in this call. */
void hangup_release(struct hangup *hangup);

/* Calling the verifier. Whatever becomes of that process, the result is a reply, and only a sound one says `ok`. */

/* All zeroes is a refusal. */
struct verifier_reply {
    enum reason reason;
    struct frame frame;
    struct subprocess verifier;  /* whose output the frame points into */
    const struct hangup *hangup; /* ends the wait for it; may be NULL */
    char detail[1024];           /* of a refusal that is the module's own */
};

/* A field of the reply, or NULL. */
const char *reply_text(const struct verifier_reply *reply, enum verifier_tag tag);

/* Replaces the reply with a refusal. */
void reply_refuse(struct verifier_reply *reply, enum reason reason, const char *format, ...) PRINTF_LIKE(3, 4);

void reply_forget(struct verifier_reply *reply);

/* Adds the attempt's own fields to the request, and replaces the reply. reply_forget() ends the process. */
void verifier_call(const struct attempt *attempt, const char *task, struct frame *request,
                   struct verifier_reply *reply);

/* The same, but the call also ends, as a refusal, once `hangup` has a cause. */
void verifier_call_until(const struct attempt *attempt, const char *task, struct frame *request,
                         const struct hangup *hangup, struct verifier_reply *reply);

/* verifier_call() for TASK_DECIDE. */
void verifier_decide(const struct attempt *attempt, const char *token, size_t cut_at, struct verifier_reply *reply);

/* The audit line: `key=value` pairs to syslog's authpriv. doc/decision.md lists the keys. */

/* One line for a decision on a token. With `debug`, a line for each step comes first. */
void audit_decision(const struct attempt *attempt, const struct verifier_reply *reply);

/* Logs a reply that is no decision: its REPLY_LOG_LINE if it has one, and `key=failure` with the cause if it failed. */
void audit_task(const struct attempt *attempt, const char *key, const char *failure,
                const struct verifier_reply *reply);

/* A `not-a-token` line, for an answer that the administrator will want to know about. */
void audit_notice(const struct attempt *attempt, const char *detail);

/* Shows a link, waits for the person to approve it, and has the id_token judged. */
/* Call hangup_release() once the audit line is written. */
void browser_sign_in(const struct attempt *attempt, struct hangup *hangup, struct verifier_reply *reply);

/* Asking and telling the client. */

/* Shows a prompt, and returns the answer for conversation_forget(), or NULL. The answer is not echoed. */
char *conversation_ask(const struct attempt *attempt, const char *format, ...) PRINTF_LIKE(2, 3);

/* Wipes and frees an answer, which may be NULL. */
void conversation_forget(char *answer);

/* Shows a message, with all but printable ASCII escaped. NULL shows nothing. */
void conversation_tell(const struct attempt *attempt, const char *message);

/*
 * A grant is what authenticate leaves for the other hooks: who logged in, as which account, with which groups. It is
 * kept as PAM data.
 */

/* Sets the K8S_OIDC_* variables, and leaves a grant that takes effect only if the whole stack succeeds. */
bool grant_prepare(const struct attempt *attempt, const struct verifier_reply *reply);

/* Removes any grant and its variables. */
void grant_withdraw(pam_handle_t *pamh);

/* The results of acct_mgmt and setcred: PAM_IGNORE without a grant. */
int grant_check_account(pam_handle_t *pamh);
int grant_apply(pam_handle_t *pamh, int flags);

/* The REPLY_SESSION of a grant that has taken effect, and the attempt that earned it; or NULL data. */
struct bytes grant_session(pam_handle_t *pamh, struct attempt *attempt);

/*
 * Under keyboard-interactive, sshd authenticates in a forked child, and only PAM's environment comes back to the
 * parent. ~/.pam_environment can write there too, so the environment cannot carry a grant.
 *
 * Instead the child leaves the grant in memory that it shares with its parent, which was mapped when the module was
 * loaded. The environment carries only a random word, which shows that this login's child left it.
 */

#define HANDOVER_VARIABLE "K8S_OIDC_GRANT"

/* Does nothing unless this process is a child of the one that loaded the module. */
void handover_leave(pam_handle_t *pamh, struct bytes grant);

/* What a child has left for this handle, once; or NULL data. Copy it at once. */
struct bytes handover_take(pam_handle_t *pamh);

/*
 * An account is made after the stack has succeeded, when its result can no longer be changed. And sshd opens a session
 * whatever pam_setcred() returns. So where a login must be stopped after all, these end sshd's process for that one
 * connection. The module ends no other application.
 */

/* Has the verifier make the account of a REPLY_NEW_ACCOUNT, or record its owner. If that fails, it stops the login. */
bool new_account_create(const struct attempt *attempt, struct bytes account);

/* Stops any login, also one by key or password, for which sshd has kept a provisional entry that did not come true. */
void new_account_guard(pam_handle_t *pamh);

enum {
    NONCE_SIZE = 33
};

/* Writes 32 random hex digits and a NUL. */
bool nonce_make(char *out);

/* The session hooks. The verifier writes the record. Each returns PAM_IGNORE for a login that had no grant. */

int session_open(pam_handle_t *pamh, struct options options);
int session_close(pam_handle_t *pamh, struct options options);

#endif
