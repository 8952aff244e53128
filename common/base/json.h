/* JSON from strangers, on top of jansson. The job owns every value that these functions return. */
#ifndef COMMON_BASE_JSON_H
#define COMMON_BASE_JSON_H

#include <jansson.h>

#include "common/base/bytes.h"
#include "common/base/list.h"

/*
 * Parses a JSON object. Repeated keys, NUL, bad UTF-8 and nesting past MAX_NESTING fail with `reason` and a
 * message about `what`, which never quotes the input. An integer beyond 64 bits is read as a large real.
 */
json_t *json_read_object(struct job *job, struct bytes text, enum reason reason, const char *what);

/* Hands a new reference to the job. NULL, which jansson returns for lack of memory, starves it. */
json_t *json_keep(struct job *job, json_t *value);

/* The member if it is a string, else NULL. `object` may be NULL or of another type. */
const char *json_text(const json_t *object, const char *key);

/* The same, moved into the job's memory, which is wiped; jansson's is not. NULL for an empty string too. */
const char *json_take_secret(struct job *job, const json_t *object, const char *key);

/* Whether a member that was looked up is missing or null. */
bool json_is_absent(const json_t *value);

/* Adds a string, or the members of an array of strings, to `out`. False, with no message, for anything else. */
bool json_to_list(struct job *job, const json_t *value, struct list *out);

/* A new reference to an array of these strings, for json_pack()'s "o"; or NULL. */
json_t *json_from_list(const struct list *list);

/* The value as compact JSON, or "nothing" for NULL. */
const char *json_show(struct job *job, const json_t *value);

#endif
