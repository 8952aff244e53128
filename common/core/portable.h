/* What macOS has under another name, or lacks. Only the client is built there. */
#ifndef COMMON_CORE_PORTABLE_H
#define COMMON_CORE_PORTABLE_H

#ifdef __APPLE__
#include <string.h>

#define st_mtim st_mtimespec
#define CLOCK_BOOTTIME CLOCK_MONOTONIC /* which there counts while the machine sleeps */

/* The compiler cannot drop a call through a volatile pointer. */
static inline void explicit_bzero(void *memory, size_t size)
{
    void *(*volatile set)(void *, int, size_t) = memset;

    set(memory, 0, size);
}
#endif

#endif
