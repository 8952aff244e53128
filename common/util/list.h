/* A list and a map. Both live in the arena. */
#ifndef COMMON_UTIL_LIST_H
#define COMMON_UTIL_LIST_H

#include "common/util/arena.h"

/* An array of pointers. All zeroes is the empty list. */
struct list {
    const void **at;
    size_t count, capacity;
};

/*
 * FOR_EACH (const struct role *role, &config->roles) ...
 * `break` and `continue` work, and an item that the body adds is visited too.
 */
#define FOR_EACH(declaration, list) FOR_EACH_AS(declaration, list, LOOP_NAME(index, __LINE__), LOOP_NAME(go, __LINE__))
#define FOR_EACH_AS(declaration, list, i, go) /* NOLINTBEGIN(bugprone-macro-parentheses) */                            \
    for (size_t i = 0, go = 1; go && i < (list)->count; go = !go, i++)                                                 \
        for (declaration = (list)->at[i]; go; go = 0) /* NOLINTEND(bugprone-macro-parentheses) */
#define LOOP_NAME(start, line) LOOP_NAME_PASTED(start, line)
#define LOOP_NAME_PASTED(start, line) start##_##line

void list_add(struct list *list, const void *item);
void list_extend(struct list *list, const struct list *more);

/* For lists of strings. */
bool list_has(const struct list *list, const char *text);
const char *list_shared(const struct list *a, const struct list *b); /* a member of both, or NULL */
void list_sort(struct list *list);
const char *list_join(const struct list *list, const char *separator);

/* `"a"`, or `["a", "b"]`, for a message. Long lists are cut. */
const char *list_show(const struct list *list);

/* From strings to pointers, as a balanced tree: no choice of keys makes it slow. */
struct map;

struct map *map_new(void);
const void *map_get(const struct map *map, const char *key);

/* Adds or replaces. Returns whether the key is new. */
bool map_put(struct map *map, const char *key, const void *value);

/* For a map of lists: the key's list, which is added if the key is new. */
struct list *map_list(struct map *map, const char *key);

#endif
