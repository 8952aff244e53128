/*
 * The token reader: a sandboxed child that parses a token which has not verified, so that root need not.
 *
 * A flaw in a parser could hand the reader to the token's sender. So the reader's reply is only a hint. The reader
 * can refuse the login, and can choose the key to try and some text for the log. It cannot let anyone in.
 */
#ifndef HOST_DECISION_READER_H
#define HOST_DECISION_READER_H

#include <stdbool.h>

#include "common/nolibs/clock.h"
#include "common/nolibs/frame.h"
#include "common/nolibs/subprocess.h"
#include "common/oidc/token.h"
#include "common/util/error.h"
#include "host/config/config.h"

/* The parts of the sandbox that the kernel has granted. The reader needs at least one. */
enum sandbox {
    SANDBOX_NO_ROOT = 1, /* it is not root, and has no capabilities */
    SANDBOX_SECCOMP = 2, /* it can only get memory, read the clock, write to standard output and exit */
};

/* The parts that the reader would get on this host. A child process tries them. */
unsigned sandbox_probe(void);

/* The fields of the reader's one frame. */
enum hint_tag {
    HINT_SOURCE,
    HINT_ALGORITHM,
    HINT_KEY_ID,
    HINT_SUMMARY, /* the strings of struct token_summary, each in a field */
    HINT_EXPIRED = HINT_SUMMARY + SUMMARY_CLAIMS,
    HINT_LOOKS_WHOLE,
    HINT_STEPS,   /* the trace so far */
    HINT_REFUSAL, /* the step that failed, if one did */
};

/* Any member may be missing, or untrue. */
struct hint {
    const struct source *source;
    const char *algorithm, *key_id;
    struct token_summary summary;
    bool looks_whole; /* see jws_looks_whole() */
};

/* The frame that the reader sends. A reader that is not confined refuses, and does not read the token. */
struct frame reader_reply(const struct config *config, const char *token, bool traces, bool is_confined);

/* Starts the reader. The caller may do other work before reader_finish(). */
bool reader_start(struct error *error, const struct config *config, const char *token, bool traces,
                  struct deadline deadline, struct subprocess *reader);

/* Fails if the reader fails, or refuses the token. On success the hint has a source and one of its algorithms. */
bool reader_finish(struct error *error, const struct config *config, struct subprocess *reader, struct trace *trace,
                   struct hint *out);

#endif
