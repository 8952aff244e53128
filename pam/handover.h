/*
 * Under keyboard-interactive, sshd authenticates in a forked child, and only PAM's environment comes back to the
 * parent. ~/.pam_environment can write there too, so the environment cannot carry a grant.
 *
 * Instead the child leaves the grant in memory that it shares with its parent, which was mapped when the module was
 * loaded. The environment carries only a random word, which shows that this login's child left it.
 */
#ifndef PAM_HANDOVER_H
#define PAM_HANDOVER_H

#include <security/pam_modules.h>

#include "common/nolibs/ascii.h"

#define HANDOVER_VARIABLE "K8S_OIDC_GRANT"

/* Does nothing unless this process is a child of the one that loaded the module. */
void handover_leave(pam_handle_t *pamh, struct bytes grant);

/* What a child has left for this handle, once; or NULL data. Copy it at once. */
struct bytes handover_take(pam_handle_t *pamh);

#endif
