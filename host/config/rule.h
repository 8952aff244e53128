/* Claim rules as the config writes them. policy/claims.h applies them. */
#ifndef HOST_CONFIG_RULE_H
#define HOST_CONFIG_RULE_H

#include "common/util/list.h"
#include "common/util/yaml_tree.h"

struct rule_test {
    enum {
        RULE_VALUE,
        RULE_GLOB,
        RULE_CONTAINS,
    } kind;
    const char *text;
};

/* Holds when one of its tests does. */
struct rule {
    const char *claim;
    struct list tests; /* of struct rule_test */
};

/* Reads `claim: rule` into a struct rule, or returns NULL. */
const void *rule_read(struct error *error, const struct entry *entry);

/* Fails if a claim name is empty, or is a JSON Pointer with a bad escape. */
bool rule_check_name(struct error *error, const struct node *place, const char *name);

/* Whether a claim name, which may be NULL, reads `email` or a part of it. */
bool rule_names_email(const char *name);

/* The rule's tests in words, for a message. */
const char *rule_show(const struct rule *rule);

#endif
