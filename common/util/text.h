/* Checking and making text: words, patterns, URLs and dates. Nothing here depends on the locale. */
#ifndef COMMON_UTIL_TEXT_H
#define COMMON_UTIL_TEXT_H

#include <stdint.h>

#include "common/nolibs/clock.h"
#include "common/util/arena.h"
#include "common/util/list.h"

/* Whether it is not empty and has only printable ASCII, without spaces: fit for a header or a terminal. */
bool text_is_word(const char *text);

/* Whether it has a C0 or C1 control character, or DEL. */
bool text_has_control(const char *text);

const char *text_slice(const char *text, size_t size);
const char *text_trim(const char *text);

/* Changes only A to Z. By Unicode's rules the Kelvin sign would become "k", and so make someone else's name. */
const char *text_lowercase(const char *text);

/* Whether the two would be the same after text_lowercase(). */
bool text_is_any_case(const char *text, const char *other);

/* The pieces between separators, without the empty ones. */
struct list text_split(const char *text, const char *separators);

/* Whether the whole text matches; `*` is any run of bytes. Takes linear time. */
bool text_glob(const char *pattern, const char *text);

/* See text_escape_into(). */
const char *text_escape(const char *text, const char *also, size_t limit);

/* Whether it is an https URL with a host, and without a user, a fragment or odd bytes. */
bool text_is_https(const char *text);

/* The URL without its trailing slashes, then `path`. */
const char *text_url_join(const char *url, const char *path);

/* Percent-encodes a value for a form. */
const char *text_form_encode(const char *text);

/* Seconds since 1970 as an RFC 3339 date in UTC, and back. */
const char *date_format(int64_t seconds);
bool date_parse(const char *text, int64_t *seconds);

#endif
