/* What is known about one session, as JSON and as a log line. It never holds the token. */
#ifndef HOST_SESSIONS_RECORD_H
#define HOST_SESSIONS_RECORD_H

#include "common/nolibs/log_line.h"
#include "common/util/json.h"
#include "host/sessions/process.h"

struct session {
    /* From the decision. */
    const char *config; /* the path of the file that admitted it, and that judges it */
    const char *source, *username, *token_id;
    int64_t sign_in_time;         /* of a bound token; else 0 */
    const char *sign_in_token_id; /* of its SIGN_IN; or NULL */
    const char *claims;           /* the verified payload */
    struct list groups;           /* the identity's; those from TokenReview are not in the claims */
    struct list unix_groups;      /* that its roles gave */
    const char *account, *service;
    const char *rhost, *rport;          /* each may be NULL */
    const char *audience, *server_port; /* of a bound token, and of sshd; each may be NULL */
    bool shares_account;                /* the account is not the identity's own */
    int64_t max_session;                /* seconds, by the config at the login; 0 is no limit */
    const char *inside;                 /* the id of the session that stood in for a token; or NULL */
    bool inside_is_owner;               /* that session owns this one's audit session */
    int64_t audit_session; /* the application's: at the decision, and once the session is open, at that moment */

    /* From pam_open_session(). */
    const char *id;
    const char *boot_id, *pid_namespace;
    struct process_id application;
    bool owns_audit_session; /* pam_loginuid made that id for this login */
    int64_t started;         /* seconds since 1970 */
    int64_t started_ms;      /* on clock_boot_ms() */

    bool closed; /* the user has logged out */

    const json_t **parsed_claims; /* of a decoded record: where session_claims() keeps its result */
};

struct bytes session_encode(const struct session *session);
struct session *session_decode(struct error *error, struct bytes text, const char *what);

/* The verified claims of a decoded record, or NULL if they cannot be read. */
const json_t *session_claims(struct error *error, const struct session *session);

/* "session=EVENT" and the session's keys. */
struct log_line session_log_line(const struct session *session, const char *event);

bool session_is_sudo_or_su(const struct session *session);

/* Whether the session is within `login`, which owns the audit session and is the same person's. */
bool session_is_in_own_login(const struct session *session, const struct session *login);

int64_t session_age_ms(const struct session *session);

#endif
