/* Looking at text without copying it. Nothing here depends on the locale, which the caller of sudo or su chooses. */
#ifndef COMMON_NOLIBS_ASCII_H
#define COMMON_NOLIBS_ASCII_H

#include <stdbool.h>
#include <stddef.h>

#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define SPACES " \t\r\n\v\f"

/* A function that makes new bytes puts a NUL after them, which `size` does not count. A slice may lack that NUL. */
struct bytes {
    const char *data;
    size_t size;
};

/* NULL gives {NULL, 0}. */
struct bytes bytes_of(const char *text);

/* False if either is NULL. */
bool text_is(const char *text, const char *other);

/* What follows `prefix`, or NULL if the text does not start with it. */
const char *text_after(const char *text, const char *prefix);

bool text_ends(const char *text, const char *suffix);

/* Whether the text is not empty and has only these bytes. */
bool text_only(const char *text, const char *allowed);

/* The length of the text without any of these bytes at its end. */
size_t text_length_without(const char *text, const char *trailing);

bool text_is_printable(char c);

/*
 * Copies the text, with \xNN for each byte that is not printable ASCII or is in `also`. What follows `limit` bytes
 * of output becomes "...". `out` needs ESCAPED_SIZE(limit) bytes.
 */
#define ESCAPED_SIZE(limit) ((limit) + sizeof("xNN..."))
const char *text_escape_into(char *out, const char *text, const char *also, size_t limit);

#endif
