#include "common/base/list.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_SHOWN = 12
};

bool list_add(struct job *job, struct list *list, const void *item)
{
    if (list->count == list->capacity) {
        size_t capacity = list->capacity ? list->capacity * 2 : 2;
        const void **at = job_alloc(job, capacity * sizeof(*at));

        if (!at)
            return false;
        if (list->count)
            memcpy(at, list->at, list->count * sizeof(*at));
        list->at = at;
        list->capacity = capacity;
    }
    list->at[list->count++] = item;
    return true;
}

bool list_extend(struct job *job, struct list *list, const struct list *more)
{
    for (size_t i = 0; i < more->count; i++)
        if (!list_add(job, list, more->at[i]))
            return false;
    return true;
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

const char *list_join(struct job *job, const struct list *list, const char *separator)
{
    size_t size = 1;

    for (size_t i = 0; i < list->count; i++)
        size += strlen(list->at[i]) + strlen(separator);

    char *text = job_alloc(job, size), *end = text;
    if (!text)
        return "";
    for (size_t i = 0; i < list->count; i++)
        end = stpcpy(stpcpy(end, i ? separator : ""), list->at[i]);
    return text;
}

const char *list_show(struct job *job, const struct list *list)
{
    struct list shown = {list->at, list->count < MAX_SHOWN ? list->count : MAX_SHOWN, 0};
    const char *items = list_join(job, &shown, "\", \"");

    if (list->count == 0)
        return "[]";
    if (list->count == 1)
        return job_format(job, "\"%s\"", items);
    if (list->count == shown.count)
        return job_format(job, "[\"%s\"]", items);
    return job_format(job, "[\"%s\" and %zu more]", items, list->count - shown.count);
}

struct map {
    void *root;
};

struct pair {
    const void *key, *value;
};

static void keep_pair(void *pair)
{
    (void)pair; /* the job frees it */
}

static void release_map(void *map)
{
    tdestroy(((struct map *)map)->root, keep_pair);
}

struct map *map_new(struct job *job)
{
    struct map *map = job_alloc(job, sizeof(*map));

    return map && job_defer(job, release_map, map) ? map : NULL;
}

const void *map_get(const struct map *map, const char *key)
{
    struct pair **found = tfind(&(struct pair){.key = key}, &map->root, compare_strings);

    return found ? (*found)->value : NULL;
}

bool map_put(struct job *job, struct map *map, const char *key, const void *value)
{
    struct pair *pair = job_alloc(job, sizeof(*pair));

    if (!pair)
        return false;
    pair->key = key;

    struct pair **found = tsearch(pair, &map->root, compare_strings);
    if (!found)
        return STARVE(job);
    (*found)->value = value;
    return true;
}
