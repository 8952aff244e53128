/* A command line as words, from shell text or from a YAML list. Nothing is expanded or run. */
#ifndef CLI_INIT_SHELL_WORDS_H
#define CLI_INIT_SHELL_WORDS_H

#include "common/util/list.h"
#include "common/util/yaml_tree.h"

struct word {
    struct node node;
    char shell_symbol; /* a symbol in it, such as "$", that a shell might act on; or 0 */
    bool ends_line;    /* and no backslash continues it */
};

/* Splits the text of `source` as sh would, and adds each struct word to `out`. */
bool shell_words_split(struct error *error, const struct node *source, struct list *out);

/* Adds the members of a container's `command` or `args`, which may be NULL. */
bool shell_words_of_list(struct error *error, const struct node *list, struct list *out);

/* Fails on a variable in place of kube-apiserver's flags, since it could hold a restriction. */
bool shell_words_check_variables(struct error *error, const struct list *words);

#endif
