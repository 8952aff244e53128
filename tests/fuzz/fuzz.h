/*
 * A target gives one input to one parser, and states what must hold with EXPECT(). libfuzzer.c and replay.c are the
 * two programs that drive the targets.
 */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "common/util/json.h"
#include "common/util/text.h"
#include "host/config/config.h"

/* Returns whether the input was accepted. The input has a NUL after it, and may have more within. */
typedef bool target_function(struct error *error, struct bytes input);

target_function fuzz_authtok, fuzz_bound, fuzz_config, fuzz_frame, fuzz_hint, fuzz_init, fuzz_jwks, fuzz_jws,
    fuzz_kubeconfig, fuzz_nsswitch, fuzz_profiles, fuzz_redirect, fuzz_reply, fuzz_session, fuzz_stored, fuzz_template,
    fuzz_owner, fuzz_verifier;

struct target {
    const char *name; /* also of its directory in corpus/ */
    target_function *function;
};

/* Ended by a NULL name. */
extern const struct target targets[];

/* Runs one input, frees what that allocated, and returns how it ended. */
enum reason run_target(const struct target *target, struct bytes input);

/* Each program has its own. */
_Noreturn void violated(const char *file, int line, const char *what);

/* For targets */

#define EXPECT(condition) ((condition) ? (void)0 : violated(__FILE__, __LINE__, #condition))

/* Cuts what comes before the next `separator` off `*rest`. After the last piece, gives NULL data. */
struct bytes next_piece(struct bytes *rest, char separator);

/* Whether the error is `config` and starts with "FILE:LINE: ". */
bool failure_has_place(const struct error *error, const char *file);

/* Two issuers, "corp" and "ci", and the cluster "prod". */
const struct config *fixed_config(void);

/* The world outside, which no target reaches: outside.c and processes.c */

/* Names what the linker substitutes by the options in outside.wrap, and what it substitutes for. */
#define WRAPS(name) __asm__("__wrap_" #name)
#define REAL(name) __asm__("__real_" #name)

#define FIXED_NOW 1800000000 /* seconds since 1970 */

#define INPUT_FILE "/fuzz/input"
#define FILE_SECRET "secret-from-a-file" /* what any file named *token holds */

/* From now this is the content of INPUT_FILE, and the helper answers with its lines, each "STATUS BODY". */
void outside_reset(struct bytes content);

/* How long the target has slept since then. */
int64_t outside_slept_ms(void);

/* The next token reader or verifier prints this. Otherwise a token reader runs, but in this process. */
void processes_will_print(struct bytes output);

#endif
