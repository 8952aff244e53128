/* The memory of our programs. */
#include "common/util/arena.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/nolibs/portable.h"

/* Each block is a malloc of its own, so that sanitizers see the end of every object. */
struct block {
    struct block *older;
    uint32_t size;
    bool deferred; /* holds a struct deferred */
    max_align_t data[];
};

struct deferred {
    void (*release)(void *);
    void *object;
};

static struct block *newest;

void out_of_memory(void)
{
    fputs("pam-k8s-oidc: out of memory\n", stderr);
    _exit(2);
}

void *xalloc(size_t size)
{
    if (size > INT32_MAX)
        out_of_memory();

    struct block *block = calloc(1, sizeof(*block) + size);
    if (!block)
        out_of_memory();
    block->size = (uint32_t)size;
    block->older = newest;
    newest = block;
    return block->data;
}

const char *xvformat(const char *format, va_list args)
{
    va_list again;

    va_copy(again, args);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    char *text = xalloc(size);
    if (vsnprintf(text, size, format, again) < 0)
        out_of_memory();
    va_end(again);
    return text;
}

const char *xformat(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    const char *text = xvformat(format, args);
    va_end(args);
    return text;
}

const struct block *arena_mark(void)
{
    return newest;
}

void arena_defer(void (*release)(void *), void *object)
{
    struct deferred *deferred = xalloc(sizeof(*deferred));

    *deferred = (struct deferred){.release = release, .object = object};
    newest->deferred = true;
}

void arena_release(const struct block *mark)
{
    while (newest != mark) {
        struct block *block = newest;
        const struct deferred *deferred = (void *)block->data;

        newest = block->older;
        if (block->deferred)
            deferred->release(deferred->object);
        explicit_bzero(block->data, block->size);
        free(block);
    }
}
