/* Ending sessions, or a part of each, and warning them first. Each function takes a list of struct ending. */
#ifndef HOST_SESSIONS_END_H
#define HOST_SESSIONS_END_H

#include "host/sessions/record.h"

/* The last two are only for a session that owns its audit session. The numbers are kept in the notes. */
enum ending_kind {
    END_SESSION = 0,    /* all its processes */
    END_CONNECTION = 1, /* as if the network were lost */
    END_SUDO = 2,       /* each sudo and su, with its descendants */
};

struct ending {
    const struct session *session;
    enum ending_kind kind;
    const char *reason, *detail; /* for the log */
    const char *message;         /* for its terminals */
    bool is_in_own_login;        /* the session is a sudo or su, and the same person owns its audit session */
    int64_t in_seconds;          /* above 0 for a warning */
};

/* The word for the log and for the administrator: "ended", "hung-up" or "sudo-ended". */
const char *ending_event(enum ending_kind kind);

/* Tells the log and the terminals what will end, and when. */
void session_warn_all(const struct list *endings);

/* Takes at most a few seconds. Fails if some process is still there. */
bool session_end_all(struct error *error, const struct list *endings);

#endif
