/*
 * On a shared account, the first person's tmux server would run everyone's windows, all in that person's session. So
 * each identity gets a directory of its own for tmux's socket. It is in /tmp, where users cannot fill the records' file
 * system.
 */
#ifndef HOST_SESSIONS_TMUX_H
#define HOST_SESSIONS_TMUX_H

#include "host/sessions/record.h"

/* Makes the directory of the session's identity, and returns its path for TMUX_TMPDIR. */
const char *tmux_directory_make(struct error *error, const struct session *session);

/* Removes the directories that were never used, and that none of these sessions has. */
void tmux_directory_tidy(const struct list *live_sessions);

#endif
