/* What musl and macOS have under another name, or lack. On macOS only the client is built. */
#ifndef COMMON_NOLIBS_PORTABLE_H
#define COMMON_NOLIBS_PORTABLE_H

#include <unistd.h>

#if defined(__GLIBC__) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 234
#define HAS_CLOSEFROM
#else
#ifdef __linux__
#include <sys/syscall.h>
#endif

static inline void closefrom(int first)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    for (int fd = first; fd < 65536; fd++) /* not to the limit on files, which a caller can set to any number */
        close(fd);
}
#endif

/* glibc otherwise allocates a module's thread-local variables at first use, and aborts if it cannot. musl does not. */
#ifdef __GLIBC__
#define STATIC_TLS __attribute__((tls_model("initial-exec")))
#else
#define STATIC_TLS
#endif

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
