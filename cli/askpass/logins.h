/*
 * Which prompt gets which part of a token. A login belongs to one ssh or sudo process and one host, and is given one
 * token, once: if that process asks again, only a person may answer. `run` keeps logins in memory, and `env` in files.
 */
#ifndef CLI_ASKPASS_LOGINS_H
#define CLI_ASKPASS_LOGINS_H

#include "cli/askpass/process.h"
#include "cli/askpass/prompt.h"
#include "common/util/bytes.h"

struct login {
    enum prompt_kind kind;
    const char *first_prompt;
    const char *token; /* empty after its last part */
    size_t sent, parts;
    bool is_bound;
};

/* Any but LOGIN_ANSWERED comes with an error that says why the token was not sent. */
enum login_result {
    LOGIN_ANSWERED,
    LOGIN_OTHER_PROMPT, /* the prompt is not for the token; a person may answer it */
    LOGIN_ASKED_AGAIN,  /* the whole token was sent already; a person may answer */
    LOGIN_FAILED,       /* the token cannot succeed */
};

/* The same text for each prompt of one login. It starts with the process's id and start, as "ID-START-". */
const char *login_key(const struct process *asker, const struct prompt *prompt);

/* Whether the process in such a key has ended. */
bool login_is_over(const char *key);

/* For a prompt of no login: LOGIN_OTHER_PROMPT, with the error. */
enum login_result login_refuse_prompt(struct error *error, const struct prompt *prompt);

/* For a prompt that prompt_may_start(). Returns the first answer. */
const char *login_start(struct login *login, const struct prompt *prompt, const char *token);

enum login_result login_continue(struct error *error, struct login *login, const struct prompt *prompt,
                                 const char **answer);

struct bytes login_encode(const struct login *login);
bool login_decode(struct bytes bytes, struct login *out);

#endif
