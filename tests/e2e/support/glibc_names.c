/* Lets Debian's static libraries, which were compiled for glibc, be linked with musl. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

int checked_vsnprintf(char *out, size_t size, int flag, size_t room, const char *format,
                      va_list args) __asm__("__vsnprintf_chk");
int checked_snprintf(char *out, size_t size, int flag, size_t room, const char *format, ...) __asm__("__snprintf_chk");
FILE *large_fopen(const char *path, const char *mode) __asm__("fopen64");

int checked_vsnprintf(char *out, size_t size, int flag, size_t room, const char *format, va_list args)
{
    (void)flag;
    (void)room;
    return vsnprintf(out, size, format, args);
}

int checked_snprintf(char *out, size_t size, int flag, size_t room, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    int length = checked_vsnprintf(out, size, flag, room, format, args);
    va_end(args);
    return length;
}

FILE *large_fopen(const char *path, const char *mode)
{
    return fopen(path, mode);
}
