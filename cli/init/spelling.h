/* The ways in which YAML spells an --oidc-* flag. Each spelling_add function adds it to `words` as FLAG=VALUE. */
#ifndef CLI_INIT_SPELLING_H
#define CLI_INIT_SPELLING_H

#include "common/util/list.h"
#include "common/util/yaml_tree.h"

#define NOT_UNDERSTOOD                                                                                                 \
    "this looks like an OIDC setting, but init cannot read it; correct it, or take it out of a copy of the file if "   \
    "it is not for kube-apiserver"

/* NAME: VALUE. A list repeats the flag, and null leaves it out. */
bool spelling_add(struct error *error, const struct node *place, const char *name, const struct node *value,
                  struct list *words);

/* {name: NAME, value: VALUE}, or a JSON patch. Returns NAME if it looks like a flag's name, else NULL. */
const char *spelling_pair_name(const struct node *node);
bool spelling_add_pair(struct error *error, const struct node *pair, struct list *words);

/* NAME=VALUE, without hyphens before it. `text` may be NULL. */
bool spelling_is_bare(const char *text);
bool spelling_add_bare(struct error *error, const struct node *node, struct list *words);

#endif
