/* Notices that the person has gone during a long wait. PAM has no call for that, and sshd and sudo do not look. */
#ifndef PAM_HANGUP_H
#define PAM_HANGUP_H

#include <signal.h>
#include <stdbool.h>

/* All zeroes watches nothing. */
struct hangup {
    bool watching;
    int connection; /* sshd's socket to the client, or -1 */
    sigset_t signals, old_mask;
};

/* Holds back the signals that end a login, so that the audit line comes first. `ssh_connection` may be NULL. */
void hangup_watch(struct hangup *hangup, const char *ssh_connection);

/* What has happened, such as "the ssh client has gone". NULL if nothing has. */
const char *hangup_cause(const struct hangup *hangup);

/* The application now gets any signal that was held back, and may end in this call. */
void hangup_release(struct hangup *hangup);

#endif
