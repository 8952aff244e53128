/* A source's `ownAccount`. */
#ifndef HOST_CONFIG_OWN_ACCOUNT_H
#define HOST_CONFIG_OWN_ACCOUNT_H

#include "common/util/list.h"
#include "common/util/yaml_tree.h"

struct uid_range {
    uid_t first, last;
};

struct own_account {
    const struct node *node;
    struct list match; /* of patterns, each with one "*" */
    const char *member_of;
    const char *earlier_issuer; /* the name of one that has the same memberOf, or NULL */
    bool create;
    struct uid_range uid_range;
    const char *shell; /* NULL for useradd's default */
};

#endif
