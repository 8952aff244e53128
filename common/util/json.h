/* JSON from strangers, on top of jansson. Every jansson value lives in the arena, so none is freed by hand. */
#ifndef COMMON_UTIL_JSON_H
#define COMMON_UTIL_JSON_H

#include <jansson.h>

#include "common/util/bytes.h"
#include "common/util/error.h"

/*
 * Parses a JSON object. Repeated keys, NUL, bad UTF-8 and nesting past MAX_NESTING fail with `reason` and a
 * message about `what`, which never quotes the input. An integer beyond 64 bits is read as a large real.
 */
json_t *json_read_object(struct error *error, struct bytes text, enum reason reason, const char *what);

/* The member if it is a string, else NULL. `object` may be NULL or of another type. */
const char *json_text(const json_t *object, const char *key);

/* The same, but NULL for an empty string too. */
const char *json_filled_text(const json_t *object, const char *key);

/* Whether a member that was looked up is missing or null. */
bool json_is_absent(const json_t *value);

/* Adds a string, or the members of an array of strings, to `out`. False for anything else. */
bool json_to_list(const json_t *value, struct list *out);

/* Sets a member, unless the text is NULL. Text that is not UTF-8, as a path may be, is escaped. */
void json_set_text(json_t *object, const char *key, const char *text);

json_t *json_from_list(const struct list *list);

/* The value as compact JSON, or "nothing" for NULL. */
const char *json_show(const json_t *value);

#endif
