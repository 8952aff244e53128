/* A list and a map. */
#include "common/util/list.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_SHOWN = 12
};

struct map {
    void *root;
};

struct map_entry {
    const void *key, *value;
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
    FOR_EACH (const void *item, more)
        list_add(list, item);
}

bool list_has(const struct list *list, const char *text)
{
    FOR_EACH (const char *item, list)
        if (strcmp(item, text) == 0)
            return true;
    return false;
}

const char *list_shared(const struct list *a, const struct list *b)
{
    FOR_EACH (const char *text, a)
        if (list_has(b, text))
            return text;
    return NULL;
}

/* Both point to a string pointer: an item of a list, or the first member of a map_entry. */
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

    FOR_EACH (const char *item, list)
        size += strlen(item) + strlen(separator);

    char *text = xalloc(size), *end = text;
    for (size_t i = 0; i < list->count; i++) {
        if (i > 0)
            end = stpcpy(end, separator);
        end = stpcpy(end, list->at[i]);
    }
    return text;
}

const char *list_show(const struct list *list)
{
    struct list shown = *list;

    if (shown.count > MAX_SHOWN)
        shown.count = MAX_SHOWN;

    const char *items = list_join(&shown, "\", \"");
    if (list->count == 0)
        return "[]";
    if (list->count == 1)
        return xformat("\"%s\"", items);
    if (list->count == shown.count)
        return xformat("[\"%s\"]", items);
    return xformat("[\"%s\" and %zu more]", items, list->count - shown.count);
}

/* Matches any entry without reading it, because the arena may have freed the entries already. */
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
    struct map_entry **found = tfind(&(struct map_entry){.key = key}, &map->root, compare_strings);

    return found ? (*found)->value : NULL;
}

bool map_put(struct map *map, const char *key, const void *value)
{
    struct map_entry *entry = XCOPY((struct map_entry){.key = key, .value = value});
    struct map_entry **found = tsearch(entry, &map->root, compare_strings);

    if (!found)
        out_of_memory();
    (*found)->value = value;
    return *found == entry;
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
