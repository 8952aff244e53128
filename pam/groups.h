#ifndef PAM_GROUPS_H
#define PAM_GROUPS_H

#include <security/pam_modules.h>

#include "common/nolibs/frame.h"

/* Adds the local groups in a frame's list to this process. One that does not exist is logged and skipped. */
bool groups_join(pam_handle_t *pamh, struct bytes names);

#endif
