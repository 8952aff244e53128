/* What every unit test has. `unit-tests PATTERN` runs only the tests whose names match. */
#ifndef TESTS_UNIT_UNIT_H
#define TESTS_UNIT_UNIT_H

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include "common/nolibs/bounds.h"
#include "common/util/error.h"
#include "common/util/json.h"
#include "common/util/text.h"
#include "host/config/config.h"
#include "host/policy/policy.h"

#include <cmocka.h>

void test_register(const char *name, void (*body)(struct error *error));

/* Defines a test, whose body has a fresh `error`. What it puts in the arena is freed after it. */
#define TEST(name)                                                                                                     \
    static void name(struct error *error);                                                                             \
    __attribute__((constructor)) static void register_##name(void)                                                     \
    {                                                                                                                  \
        test_register(#name, name);                                                                                    \
    }                                                                                                                  \
    static void name(struct error *error __attribute__((unused)))

/* Unlike cmocka's own failures, this one tells the compiler that it does not return. */
_Noreturn void fail_at(const char *file, int line, const char *format, ...) PRINTF_LIKE(3, 4);

/* `about` names the row of a table. */
#define CHECK(condition, about) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, "%s: not %s", about, #condition))

/* The call succeeds. */
#define MUST(call) ((call) ? (void)0 : fail_at(__FILE__, __LINE__, "%s", error_message(error)))

/* The call ends with this reason and, unless that is REASON_OK, with these words in its message. */
#define ENDS(call, reason, words)                                                                                      \
    (error_set(error, REASON_OK, "no failure was recorded"),                                                           \
     check_outcome(__FILE__, __LINE__, error, call, reason, words))
void check_outcome(const char *file, int line, struct error *error, bool succeeded, enum reason reason,
                   const char *words);

/* For a call whose steps do not matter. */
#define NO_TRACE (&(struct trace){0})

#define STRINGS(...) (&(struct list){(const void *[]){__VA_ARGS__}, COUNT(((const void *[]){__VA_ARGS__})), 0})
#define assert_list(list, joined) assert_string_equal(list_join(list, "|"), joined)

const char *repeat(const char *text, size_t times);

/* With ' turned into ", so that JSON can be read in C. */
const char *quoted(const char *text);
json_t *object(struct error *error, const char *text);

/* `base` with the members of `changes`; a member whose value is "-" is removed. */
json_t *changed(struct error *error, const char *base, const char *changes);

/* Both stand in /etc/test/. The config's "version: 1" is added, as its last line. */
const struct node *yaml(struct error *error, const char *text);
const struct config *try_config(struct error *error, const char *text);
const struct config *config_of(struct error *error, const char *text);

/* identity_of_token() for a token with these claims and good dates. */
bool identity_from(struct error *error, const struct source *source, const json_t *claims, struct identity *out);

/* A path in a private directory that lasts for one test. */
const char *scratch(const char *name);
const char *write_file(const char *name, const char *text);

/* The same sequence in every test and every run. */
size_t random_below(size_t limit);
const char *random_text(const char *alphabet, size_t size); /* NULL is all bytes but NUL */
#define PICK(...) ((const char *)STRINGS(__VA_ARGS__)->at[random_below(STRINGS(__VA_ARGS__)->count)])

#endif
