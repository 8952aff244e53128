/* Whom the rules of sudoers name. It reads no more of the grammar than that takes. */
#ifndef HOST_ACCOUNTS_SUDOERS_H
#define HOST_ACCOUNTS_SUDOERS_H

#include "common/util/list.h"

#define SUDOERS_D "/etc/sudoers.d"

/* A rule, a User_Alias or a line of Defaults, with its continuation lines. Defaults name no users here. */
struct sudoers_rule {
    const char *file, *text;
    struct list users; /* as they are written, such as "alice", "%sudo" or "ALL" */
};

struct sudoers {
    struct list rules;      /* in order: those of sudo-rs's own file, and then sudo's */
    bool includes_drop_ins; /* SUDOERS_D */
    size_t below_drop_ins;  /* the index of the first rule that /etc/sudoers has below that include */
};

struct sudoers sudoers_read(void);

/* sudo ignores the case of names. */
bool sudoers_rule_names(const struct sudoers_rule *rule, const char *user);

#endif
