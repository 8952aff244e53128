/* Answering the prompts of ssh and sudo: what the askpass and the process of `run` share. */
#ifndef CLI_ASKPASS_ASKPASS_H
#define CLI_ASKPASS_ASKPASS_H

#include <stdbool.h>
#include <sys/types.h>

#include "cli/tokens/token_source.h"
#include "common/util/bytes.h"
#include "common/util/error.h"

/* process.c: what is known about the process that shows a prompt. */

/* Only `id` is set if there is no /proc, as on macOS, or if /proc hides the process, as hidepid does with sudo. */
struct process_info {
    pid_t id;
    int64_t started; /* tells it from a later process with the same id */
    char name[16];
    pid_t parent;
};

struct process_info process_find(pid_t id);

bool process_is_alive(const struct process_info *process);

/* For a process that has shown one of ssh's prompts: whether it is ssh itself, and not a script in between. */
bool process_is_ssh(const struct process_info *process);

enum ssh_depth {
    SSH_DEPTH_UNKNOWN, /* /proc is missing or hides a process, or a parent has ended */
    SSH_INNER,         /* another ssh started it, as for ProxyJump */
    SSH_OUTERMOST,
};

/* For a process that has shown one of ssh's prompts. It looks from there up to the process `command`. */
enum ssh_depth process_ssh_depth(pid_t id, pid_t command);

/*
 * logins.c: who shows a prompt, and for what. A server writes the text of a keyboard-interactive prompt, but ssh puts
 * "(USER@HOST) " before it. So the host is read from the first word alone, which no server can change.
 */

enum prompt_kind {
    PROMPT_LOCAL,       /* the client's own: a host key, a passphrase, a confirmation */
    PROMPT_INTERACTIVE, /* a server's, by ssh's keyboard-interactive method */
    PROMPT_PASSWORD,    /* ssh's password method */
    PROMPT_SUDO,        /* may be any text of the user's, in place of PAM's */
    PROMPT_SUDO_RS,     /* PAM's text, which sudo-rs has put after "[sudo: authenticate] " */
};

struct prompt {
    enum prompt_kind kind;
    const char *host; /* for ssh's two methods; else NULL */
    const char *text; /* without the prefix of ssh or sudo-rs */
};

struct prompt prompt_read(const char *text, bool from_sudo);

/* sudo-rs may show PAM's "Password: " in the user's language. This puts the English back. */
const char *prompt_untranslate(const char *text);

/* Whether this could be the module's first prompt. Under sudo nearly any text could, because users choose it. */
bool prompt_may_start(const struct prompt *prompt);

/*
 * logins.c: which prompt gets which part of a token. A login belongs to one ssh or sudo process and one host, and is
 * given one token, once: if that process asks again, only a person may answer. `run` keeps logins in memory, and `env`
 * in files.
 */

struct login_progress {
    enum prompt_kind kind;
    const char *first_prompt;
    const char *token; /* empty after its last part */
    size_t sent, parts;
    bool is_bound;
};

/* Each result but LOGIN_ANSWERED comes with an error that says why the token was not sent. */
enum login_result {
    LOGIN_ANSWERED,
    LOGIN_OTHER_PROMPT, /* the prompt is not for the token; a person may answer it */
    LOGIN_ASKED_AGAIN,  /* the whole token was sent already; a person may answer */
    LOGIN_FAILED,       /* the token cannot succeed */
};

/* The same text for each prompt of one login. It starts with the process's id and start, as "ID-START-". */
const char *login_key(const struct process_info *asker, const struct prompt *prompt);

/* Whether the process in such a key has ended. */
bool login_is_over(const char *key);

/* For a prompt of no login: LOGIN_OTHER_PROMPT, with the error. */
enum login_result login_refuse_prompt(struct error *error, const struct prompt *prompt);

/* For a prompt that prompt_may_start(). Returns the first answer. */
const char *login_start(struct login_progress *login, const struct prompt *prompt, const char *token);

enum login_result login_continue(struct error *error, struct login_progress *login, const struct prompt *prompt,
                                 const char **answer);

struct bytes login_encode(const struct login_progress *login);
bool login_decode(struct bytes bytes, struct login_progress *out);

/*
 * channel.c: how an askpass process reaches the `run` above it: a Unix socket. On Linux it is abstract, so it needs no
 * writable directory and leaves nothing behind, and each end checks the other's uid. Other containers of a pod can
 * reach it too, so a query must also hold a random secret from the command's environment. Elsewhere it is in a private
 * directory.
 */

#define CHANNEL_VARIABLE "PAM_K8S_OIDC_RUN"

struct channel {
    int listener;
    const char *address; /* "NAME:SECRET:VERSION", for CHANNEL_VARIABLE */
};

struct query {
    const char *prompt;
    bool from_sudo, has_terminal;
    struct process_info asker; /* the askpass's parent */
};

enum response_kind {
    RESPONSE_NONE,     /* `run` has said why */
    RESPONSE_ANSWER,   /* give `text` */
    RESPONSE_TERMINAL, /* ask the user */
};

struct response {
    enum response_kind kind;
    const char *text; /* NULL without RESPONSE_ANSWER */
};

bool channel_listen(struct error *error, struct channel *out);

void channel_close(const struct channel *channel);

/* A connection of this user's, or -1. */
int channel_accept(const struct channel *channel);

/* For a connection that has become readable. If the query or its secret is wrong, it closes the connection. */
bool channel_read(const struct channel *channel, int connection, struct query *out);

/* Also closes the connection. */
void channel_respond(int connection, struct response response);

enum channel_result {
    CHANNEL_ANSWERED,
    CHANNEL_CLOSED,        /* `run` has ended, or is another user's */
    CHANNEL_OTHER_RELEASE, /* `run` was started before an upgrade, and must be restarted */
};

/* The askpass end. */
enum channel_result channel_ask(struct error *error, const char *address, const struct query *query,
                                struct response *out);

/* tty_prompt.c: a prompt that gets no token goes to the terminal or, under `env`, to the user's own askpass. */

/* Whether ssh wants no answer, as with "touch your security key". */
bool tty_prompt_is_notice(void);
void tty_prompt_show_notice(const char *prompt);

/* NULL for no answer. */
const char *tty_prompt_ask(int terminal, const struct query *query);

/* Whether the asker would have used the user's own askpass, if `env` had not replaced it. */
bool user_askpass_is_preferred(const struct query *query);

/* The user's askpass prints the answer itself. user_askpass_run() returns whether it has answered. */
_Noreturn void user_askpass_exec(const char *prompt);
bool user_askpass_run(const char *prompt);

/* Asks as the asker would have without any askpass. `terminal` may be -1. */
const char *tty_prompt_ask_without_askpass(int terminal, const struct query *query);

/* server.c: how `run` answers its command's prompts. A login waits for another only if both get the same token. */

struct server_settings {
    struct channel channel;
    struct list profiles;
    struct list hosts;           /* patterns that a host must fit too, unless it is empty */
    bool first_host_only;        /* `hosts` becomes the first host that asks and is no jump host */
    struct client_token initial; /* from the first profile, or all zeroes */
};

/* Returns when the command has ended. */
void server_run(const struct server_settings *given);

#endif
