/* A source's `ownAccount`. */
#ifndef COMMON_CONFIG_OWN_ACCOUNT_H
#define COMMON_CONFIG_OWN_ACCOUNT_H

#include "common/yaml/tree.h"

struct uid_range {
    uid_t first, last;
};

struct own_account {
    const struct node *node;
    const char *match, *member_of;
    bool create;
    struct uid_range uid_range;
    const char *shell; /* NULL for useradd's default */
};

#endif
