#ifndef PAM_GROUPS_H
#define PAM_GROUPS_H

#include <security/pam_modules.h>

#include "common/base/list.h"

/* Adds local groups to this process. One that does not exist is logged and skipped: nothing can depend on it. */
bool groups_join(const pam_handle_t *pamh, struct job *job, const struct list *names);

#endif
