/*
 * The memory of our programs. They are short-lived, so no caller frees an object or checks an allocation.
 * A program that runs out of memory exits. The module links none of this, because it runs inside the application.
 */
#ifndef COMMON_UTIL_ARENA_H
#define COMMON_UTIL_ARENA_H

#include <stdarg.h>
#include <string.h>

#include "common/nolibs/ascii.h"

/* Exits with the status 2. */
_Noreturn void out_of_memory(void);

/* Zeroed memory. */
void *xalloc(size_t size);

/* A copy of a variable or a compound literal. */
#define XCOPY(...) memcpy(xalloc(sizeof(__VA_ARGS__)), &(__VA_ARGS__), sizeof(__VA_ARGS__))

const char *xformat(const char *format, ...) PRINTF_LIKE(1, 2);
const char *xvformat(const char *format, va_list args) PRINTF_LIKE(1, 0);

/* For a program that does live long: wipes and frees all that was allocated since the mark. */
const struct block *arena_mark(void);
void arena_release(const struct block *mark);

/* Has arena_release() call release(object), for what a library allocated. */
void arena_defer(void (*release)(void *), void *object);

#endif
