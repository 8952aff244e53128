/* A source's `ownAccount`. */
#ifndef COMMON_CONFIG_OWN_ACCOUNT_H
#define COMMON_CONFIG_OWN_ACCOUNT_H

#include "common/yaml/tree.h"

struct own_account {
    const struct node *node;
    const char *match, *member_of;
};

#endif
