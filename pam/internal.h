/*
 * What the files of the module share. The module runs inside the application, so it uses only libpam and libc.
 *
 * It reports a failure by its result code, also when memory runs out. The one exception is new_account.c, which ends
 * sshd's process for one connection in two places, because no result code could stop those logins.
 */
#ifndef PAM_INTERNAL_H
#define PAM_INTERNAL_H

#include <security/pam_modules.h>
#include <signal.h>
#include <stdbool.h>

#include "common/nolibs/ascii.h"
#include "common/nolibs/reason.h"
#include "common/nolibs/subprocess.h"
#include "common/nolibs/verifier_protocol.h"

/* attempt.c: one call of pam_sm_authenticate(), from the first prompt to the result code. */

/* The module's arguments in the PAM file. */
struct options {
    const char *config, *helper, *device; /* `helper` and `device` may be NULL */
    const char *require_group;            /* names with commas between; or NULL */
    bool debug, use_first_pass, use_session;
    const char *bad_argument; /* an argument that is not understood; or NULL */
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

/* Shows a prompt, and returns the answer for conversation_forget(), or NULL. The answer is not echoed. */
char *conversation_ask(const struct attempt *attempt, const char *format, ...) PRINTF_LIKE(2, 3);

/* Wipes and frees an answer, which may be NULL. */
void conversation_forget(char *answer);

/* Shows a message, with all but printable ASCII escaped. NULL shows nothing. */
void conversation_tell(const struct attempt *attempt, const char *message);

/* Whether the application is sshd, whatever name its service has. */
bool application_is_sshd(const pam_handle_t *pamh);

/* verifier.c: calling the verifier. Every call gives a reply. If the process fails, that reply is a refusal. */

struct hangup;

/* All zeroes is a refusal. */
struct verifier_reply {
    enum reason reason;
    struct frame frame;
    struct subprocess verifier;  /* the frame points into its output */
    const struct hangup *hangup; /* can end the wait for the verifier; may be NULL */
    char detail[1024];           /* the text of a refusal that the module made itself */
};

/* A field of the reply, or NULL. */
const char *reply_text(const struct verifier_reply *reply, enum verifier_tag tag);

/* Replaces the reply with a refusal. */
void reply_refuse(struct verifier_reply *reply, enum reason reason, const char *format, ...) PRINTF_LIKE(3, 4);

/* Ends the verifier, and leaves the reply empty. */
void reply_forget(struct verifier_reply *reply);

/* Adds the attempt's own fields to the request, and replaces the reply. reply_forget() ends the process. */
void verifier_call(const struct attempt *attempt, const char *task, struct frame *request,
                   struct verifier_reply *reply);

/* The same, but the call ends early, with a refusal, once hangup_cause() returns a cause. */
void verifier_call_until(const struct attempt *attempt, const char *task, struct frame *request,
                         const struct hangup *hangup, struct verifier_reply *reply);

/* verifier_call() for TASK_DECIDE. */
void verifier_decide(const struct attempt *attempt, const char *token, size_t cut_at, struct verifier_reply *reply);

/* audit.c: the audit line, as `key=value` pairs to syslog's authpriv. doc/security.md lists the keys. */

/* One line for a decision on a token. With `debug`, a line for each step comes first. */
void audit_decision(const struct attempt *attempt, const struct verifier_reply *reply);

/* For any other task. Logs REPLY_LOG_LINE, if any. If the task failed, also logs `key=failure` with the cause. */
void audit_task(const struct attempt *attempt, const char *key, const char *failure,
                const struct verifier_reply *reply);

/* A `not-a-token` line, for an answer that the administrator will want to know about. */
void audit_notice(const struct attempt *attempt, const char *detail);

/* browser.c: browser sign-in. */

/*
 * Notices that the person has gone during a long wait. PAM has no call for that, and sshd and sudo do not check.
 * All zeroes watches nothing.
 */
struct hangup {
    bool watching;
    int connection; /* sshd's socket to the client, or -1 */
    sigset_t signals, old_mask;
};

/* What has happened, such as "the ssh client has gone". NULL if nothing has. */
const char *hangup_cause(const struct hangup *hangup);

/* The application now gets any signal that was held back, and may end in this call. */
void hangup_release(struct hangup *hangup);

/*
 * Shows a link, waits for the person to approve it, and has the id_token judged. Call hangup_release() once the audit
 * line is written.
 */
void browser_sign_in(const struct attempt *attempt, struct hangup *hangup, struct verifier_reply *reply);

/*
 * grant.c: what authenticate leaves for the other hooks. A grant says who logged in, as which account, and with which
 * groups. It is kept as PAM data.
 */

/* Sets the K8S_OIDC_* variables, and leaves a grant that takes effect only if the whole stack succeeds. */
bool grant_prepare(const struct attempt *attempt, const struct verifier_reply *reply);

/* Removes any grant and its variables. */
void grant_withdraw(pam_handle_t *pamh);

/* The results of acct_mgmt and setcred: PAM_IGNORE without a grant. */
int grant_check_account(pam_handle_t *pamh);
int grant_apply(pam_handle_t *pamh, int flags);

/* Returns the grant's REPLY_SESSION, and fills in `attempt`. The data is NULL if no grant has taken effect. */
struct bytes grant_session(pam_handle_t *pamh, struct attempt *attempt);

/* Sets a variable in PAM's environment. */
bool environment_set(pam_handle_t *pamh, const char *name, const char *value);

/* The cleanup function of pam_set_data(), for data from malloc(). */
void data_free(pam_handle_t *pamh, void *data, int status);

/*
 * handover.c: under keyboard-interactive, sshd authenticates in a forked child, and only PAM's environment comes back
 * to the parent. ~/.pam_environment can write there too, so the environment cannot carry a grant.
 *
 * Instead the child leaves the grant in memory that it shares with its parent. The module maps that memory when it is
 * loaded. The environment carries only a nonce, which shows that this login's child left the grant.
 */

#define HANDOVER_VARIABLE "K8S_OIDC_GRANT"

enum {
    NONCE_SIZE = 33
};

/* Writes 32 random hex digits and a NUL. */
bool nonce_make(char *out);

/* Does nothing unless this process is a child of the one that loaded the module. */
void handover_leave(pam_handle_t *pamh, struct bytes grant);

/* The grant that a child has left for this handle, or NULL data. It can be taken only once. Copy it at once. */
struct bytes handover_take(pam_handle_t *pamh);

/*
 * new_account.c: an account is made after the stack has succeeded, when the stack's result can no longer be changed.
 * And sshd opens a session whatever pam_setcred() returns. So both functions stop an ssh login with _exit(), which ends
 * sshd's process for that one connection. The module ends no other application.
 */

/* Has the verifier make the account of a REPLY_NEW_ACCOUNT, or record its owner. If that fails, it stops the login. */
bool new_account_create(const struct attempt *attempt, struct bytes account);

/* Stops an ssh login, also by key or password, if sshd holds a provisional entry that does not match passwd. */
void new_account_guard(pam_handle_t *pamh);

/* session.c: the session hooks. Each returns PAM_IGNORE for a login that had no grant. */

int session_open(pam_handle_t *pamh, struct options options);
int session_close(pam_handle_t *pamh, struct options options);

#endif
