/* What is left of a session after its logout. A census reads every process, so it is taken once, and only if needed. */
#ifndef HOST_SESSIONS_CENSUS_H
#define HOST_SESSIONS_CENSUS_H

#include "host/sessions/record.h"

enum session_kind {
    SESSION_OPEN,  /* its connection or its mosh-server lives */
    SESSION_SHELL, /* after that: some process has a terminal, as under tmux */
    SESSION_JOB,   /* no process has one */
};

const char *session_kind_name(enum session_kind kind);

/* All zeroes is a census that has not been taken yet. */
struct census {
    struct map *by_audit_session;
    bool is_complete;
};

/* What the processes of one audit session have among them. */
struct leftovers {
    struct list terminals;      /* their numbers, as text */
    struct list sudo_terminals; /* those that sudo made for its command, which do not count as a shell */
    bool has_mosh_server, has_sudo;
};

/* NULL if the session does not own its audit session, or if that surely has no process. */
const struct leftovers *census_find(struct census *census, const struct session *session);

/* A session that was hung up is never open again, whatever names its processes take. */
enum session_kind census_kind(struct census *census, const struct session *session, bool was_hung_up);

#endif
