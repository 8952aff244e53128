/* The parts of a host that `enable` and `disable` change. Each file adds its part to a plan. */
#ifndef CLI_ADMIN_ENABLE_PARTS_H
#define CLI_ADMIN_ENABLE_PARTS_H

#include "cli/admin/enable/plan.h"
#include "host/accounts/sudoers.h"

#define SHARED_GROUP "sso-shared"
#define WHOLE_HOST "this host" /* in place of a service */
#define TIMER_UNIT "pam-k8s-oidc-refresh.timer"

/* In sudoers the last line wins. Other rules must win over ours, and our settings over others. */
#define RULE_PATH SUDOERS_D "/00-pam-k8s-oidc"
#define DEFAULTS_PATH SUDOERS_D "/zz-pam-k8s-oidc"

/* The accounts that tokens open over ssh. sshd reads their keys from root's files alone. */
struct token_accounts {
    struct list groups;  /* SHARED_GROUP, each memberOf, and those of earlier runs, where a key may have been planted */
    struct list guarded; /* the groups that sshd treats like that today */
    struct list shared;  /* the accounts that roles list */
};

/* accounts.c */
struct token_accounts accounts_find(const struct config *config);
void accounts_plan(struct plan *plan, const struct token_accounts *accounts);
struct list accounts_in_groups(const struct list *groups, const struct list *more);
void accounts_check_name(struct plan *plan, const char *name); /* for sshd_config, sudoers and a stack */

/* keys.c */
#define KEYS_DIRECTORY "/etc/ssh/authorized_keys"
struct list keys_guarded_groups(void);
const char *keys_block(const struct list *groups);
/* The files in `before` with a key of these accounts that no file in `after` has. Both are values of
 * AuthorizedKeysFile. */
struct list keys_that_would_stop(const struct list *accounts, const struct list *before, const struct list *after);

/* sshd.c */
void sshd_plan_enable(struct plan *plan, const struct token_accounts *accounts, bool turns_passwords_off);
void sshd_plan_disable(struct plan *plan);
const char *sshd_token_limit(void); /* what keeps tokens from reaching sshd's stack; or NULL */

/* sudo.c. With NULL, it keeps the group of an earlier run, if there is one. */
void sudo_plan_enable(struct plan *plan, const struct token_accounts *accounts, const char *group);
void sudo_plan_disable(struct plan *plan);

/* nsswitch.c */
void nsswitch_plan_enable(struct plan *plan);
void nsswitch_plan_disable(struct plan *plan);

/* enable.c: all parts. `check` uses it too. */
struct plan enable_plan(const struct config *config, const char *sudo_group, bool turns_passwords_off);

#endif
