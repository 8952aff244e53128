/*
 * A service's PAM stack, in Debian's layout or authselect's. `enable` only adds lines, and marks each with a comment.
 * So `disable` needs no copy of the old file, and keeps what others have changed since.
 */
#ifndef CLI_ADMIN_ENABLE_STACK_H
#define CLI_ADMIN_ENABLE_STACK_H

#include "cli/admin/enable/plan.h"

#define PAM_D "/etc/pam.d"
#define MODULE_NAME "pam_k8s_oidc.so"

/* What a stack does today, with the files that it includes. */
struct stack_facts {
    bool exists;
    bool is_enabled;        /* it has lines of `enable` */
    bool has_module;        /* in its auth lines */
    bool refuses_passwords; /* by the module's control */
    const char *config;     /* that the module reads */
    bool records_sessions;
    bool records_too_late; /* below `pam_selinux.so open`, or above pam_loginuid */
};

struct stack_facts stack_examine(const char *service);

struct stack_wishes {
    bool keeps_passwords;
    const char *arguments;        /* for the module's auth line */
    const char *earlier_group;    /* that an earlier run may have put in require_group; or NULL */
    const char *without_password; /* groups, with ":" between, whose passwords do not count; or NULL */
};

/* Also replaces the lines of the guides of 0.2.0. A stack that only includes sudo's, as sudo-i may, stays as it is. */
void stack_plan_enable(struct plan *plan, const char *service, struct stack_wishes wishes);

void stack_plan_disable(struct plan *plan, const char *service);

#endif
