/* The two containers that the project needs. */
#include "common/util/list.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_SHOWN = 12
};

void list_add(struct list *list, const void *item)
{
    if (list->count == list->capacity) {
        size_t capacity = list->capacity ? list->capacity * 2 : 2;
        const void **at = xalloc(capacity * sizeof(*at));

        if (list->count)
            memcpy(at, list->at, list->count * sizeof(*at));
        list->at = at;
        list->capacity = capacity;
    }
    list->at[list->count++] = item;
}

void list_extend(struct list *list, const struct list *more)
{
    for (size_t i = 0; i < more->count; i++)
        list_add(list, more->at[i]);
}

bool list_has(const struct list *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->at[i], text) == 0)
            return true;
    return false;
}

const char *list_shared(const struct list *a, const struct list *b)
{
    for (size_t i = 0; i < a->count; i++)
        if (list_has(b, a->at[i]))
            return a->at[i];
    return NULL;
}

/* Both point to a string pointer: an item of a list, or the first member of a pair. */
static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const void *const *)a, *(const void *const *)b);
}

void list_sort(struct list *list)
{
    if (list->count)
        qsort(list->at, list->count, sizeof(*list->at), compare_strings);
}

const char *list_join(const struct list *list, const char *separator)
{
    size_t size = 1;

    for (size_t i = 0; i < list->count; i++)
        size += strlen(list->at[i]) + strlen(separator);

    char *text = xalloc(size), *end = text;
    for (size_t i = 0; i < list->count; i++)
        end = stpcpy(stpcpy(end, i ? separator : ""), list->at[i]);
    return text;
}

const char *list_show(const struct list *list)
{
    struct list shown = {.at = list->at, .count = list->count < MAX_SHOWN ? list->count : MAX_SHOWN, .capacity = 0};
    const char *items = list_join(&shown, "\", \"");

    if (list->count == 0)
        return "[]";
    if (list->count == 1)
        return xformat("\"%s\"", items);
    if (list->count == shown.count)
        return xformat("[\"%s\"]", items);
    return xformat("[\"%s\" and %zu more]", items, list->count - shown.count);
}

struct map {
    void *root;
};

struct pair {
    const void *key, *value;
};

/* The pairs are in the arena, and may be gone already. */
static int take_any(const void *a, const void *b)
{
    (void)a;
    (void)b;
    return 0;
}

static void release_map(void *object)
{
    struct map *map = object;

    while (map->root)
        tdelete(map, &map->root, take_any);
}

struct map *map_new(void)
{
    struct map *map = xalloc(sizeof(*map));

    arena_defer(release_map, map);
    return map;
}

const void *map_get(const struct map *map, const char *key)
{
    struct pair **found = tfind(&(struct pair){.key = key}, &map->root, compare_strings);

    return found ? (*found)->value : NULL;
}

bool map_put(struct map *map, const char *key, const void *value)
{
    struct pair *pair = XCOPY((struct pair){key, value});
    struct pair **found = tsearch(pair, &map->root, compare_strings);

    if (!found)
        out_of_memory();
    (*found)->value = value;
    return *found == pair;
}

struct list *map_list(struct map *map, const char *key)
{
    struct list *list = (struct list *)map_get(map, key);

    if (!list) {
        list = xalloc(sizeof(*list));
        map_put(map, key, list);
    }
    return list;
}
