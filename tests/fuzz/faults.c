#include "tests/fuzz/faults.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

typedef int compare_function(const void *, const void *);

void *real_malloc(size_t size) REAL(malloc);
void *real_calloc(size_t count, size_t size) REAL(calloc);
void *real_realloc(void *old, size_t size) REAL(realloc);
char *real_strdup(const char *text) REAL(strdup);
void *real_tsearch(const void *key, void **root, compare_function *compare) REAL(tsearch);

void *faulty_malloc(size_t size) WRAPS(malloc);
void *faulty_calloc(size_t count, size_t size) WRAPS(calloc);
void *faulty_realloc(void *old, size_t size) WRAPS(realloc);
char *faulty_strdup(const char *text) WRAPS(strdup);
void *faulty_tsearch(const void *key, void **root, compare_function *compare) WRAPS(tsearch);

/* Per thread, since libFuzzer has one of its own. */
static _Thread_local struct {
    bool running, paused;
    struct fault fault;
    size_t count;
} state;

static bool fails(size_t size)
{
    if (!state.running || state.paused)
        return false;
    state.count++;
    if (!state.fault.at || size < state.fault.least || state.count < state.fault.at ||
        (state.count > state.fault.at && !state.fault.lasting))
        return false;
    errno = ENOMEM;
    return true;
}

void *faulty_malloc(size_t size)
{
    return fails(size) ? NULL : real_malloc(size);
}

void *faulty_calloc(size_t count, size_t size)
{
    return fails(count * size) ? NULL : real_calloc(count, size);
}

void *faulty_realloc(void *old, size_t size)
{
    return fails(size) ? NULL : real_realloc(old, size);
}

char *faulty_strdup(const char *text)
{
    return fails(strlen(text) + 1) ? NULL : real_strdup(text);
}

void *faulty_tsearch(const void *key, void **root, compare_function *compare)
{
    return fails(3 * sizeof(void *)) ? NULL : real_tsearch(key, root, compare);
}

void faults_start(struct fault fault)
{
    json_set_alloc_funcs(faulty_malloc, free);
    state.running = true;
    state.paused = false;
    state.fault = fault;
    state.count = 0;
}

size_t faults_stop(void)
{
    state.running = false;
    return state.count;
}

bool faults_pause(bool pause)
{
    bool before = state.paused;

    state.paused = pause;
    return before;
}
