/*
 * The records of sessions: one file each, named by its id, which only root can read. A record lasts until logout. If
 * the session owns its audit session, the record lasts until that audit session has no process left.
 */
#ifndef HOST_SESSIONS_STORE_H
#define HOST_SESSIONS_STORE_H

#include "host/cache/run_directory.h"
#include "host/sessions/census.h"
#include "host/sessions/record.h"

#define SESSION_DIRECTORY RUN_DIRECTORY "/sessions"

/* For the verifier, whose parent is the application. */
bool session_record_open(struct error *error, struct session *session);
bool session_record_close(struct error *error, struct session *session);

/* Adds each record to `out`, oldest first. If it fails, `out` still has those that could be read. */
bool session_read_all(struct error *error, struct list *out);

/*
 * The same, but it first removes the records that have nothing left, and logs each logout that was not recorded.
 * `census` may be new, and serves the caller afterwards.
 */
bool session_read_live(struct error *error, struct census *census, struct list *out);

/* Removes what is kept beside the records, unless one of these sessions needs it. They must be all that live. */
void session_tidy(const struct list *live_sessions);

bool session_is_recorded(const char *id);

/* Sends a line to syslog's authpriv. If the daemon has stopped reading, the line goes to standard error. */
void session_log(struct log_line line);

/*
 * tmux.c: on a shared account, the first person's tmux server would run everyone's windows, all in that person's
 * session. So each identity gets its own directory for tmux's socket. The directory is in /tmp, so that users cannot
 * fill the file system of the records.
 */

/* Makes the directory of the session's identity, and returns its path for TMUX_TMPDIR. */
const char *tmux_directory_make(struct error *error, const struct session *session);

/* Removes the directories that were never used, and that none of these sessions has. */
void tmux_directory_tidy(const struct list *live_sessions);

#endif
