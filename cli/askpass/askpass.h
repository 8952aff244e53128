/* What the askpass and `run` share. */
#ifndef CLI_ASKPASS_ASKPASS_H
#define CLI_ASKPASS_ASKPASS_H

#include <stdbool.h>
#include <sys/types.h>

#include "cli/tokens/token_source.h"
#include "common/util/bytes.h"
#include "common/util/error.h"

/* What is known about the process that shows a prompt. */

/* All but `id` is zero without /proc, as on macOS, or if that hides the process, as hidepid does with sudo. */
struct process {
    pid_t id;
    unsigned long long started; /* tells it from a later process with the same id */
    char name[16];
    pid_t parent;
};

struct process process_find(pid_t id);

bool process_is_alive(const struct process *process);

/* For a process that has shown one of ssh's prompts: whether it is ssh itself, and not a script in between. */
bool process_is_ssh(const struct process *process);

enum ssh_depth {
    SSH_DEPTH_UNKNOWN, /* /proc is missing or hides a process, or a parent has ended */
    SSH_INNER,         /* another ssh started it, as for ProxyJump */
    SSH_OUTERMOST,
};

/* For a process that has shown one of ssh's prompts. It looks from there up to the process `command`. */
enum ssh_depth process_ssh_depth(pid_t id, pid_t command);

/*
 * Who shows a prompt, and for what. A server writes the text of a keyboard-interactive prompt, but ssh puts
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
 * Which prompt gets which part of a token. A login belongs to one ssh or sudo process and one host, and is given one
 * token, once: if that process asks again, only a person may answer. `run` keeps logins in memory, and `env` in files.
 */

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

/*
 * How an askpass process reaches the `run` above it: a Unix socket. On Linux it is abstract, so it needs no writable
 * directory and leaves nothing behind, and each end checks the other's uid. Other containers of a pod can reach it
 * too, so a query must also hold a random secret from the command's environment. Elsewhere it is in a private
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
    struct process asker; /* the askpass's parent */
};

struct response {
    enum {
        RESPONSE_NONE,     /* `run` has said why */
        RESPONSE_ANSWER,   /* give `text` */
        RESPONSE_TERMINAL, /* ask the user */
    } kind;
    const char *text;
};

bool channel_listen(struct error *error, struct channel *out);

void channel_close(const struct channel *channel);

/* A connection of this user's, or -1. */
int channel_accept(const struct channel *channel);

/* For a connection that has become readable. If the query or its secret is wrong, it closes the connection. */
bool channel_read(const struct channel *channel, int connection, struct query *out);

/* Also closes the connection. */
void channel_respond(int connection, struct response response);

/* The askpass end. */
bool channel_ask(struct error *error, const char *address, const struct query *query, struct response *out);

/* Prompts that get no token go to the person: on the terminal, or under `env` wherever they went before it. */

/* Whether ssh only shows this, as with "touch your security key". */
bool person_is_only_told(void);
void person_tell(const char *prompt);

/* NULL for no answer. */
const char *person_ask_on_terminal(int terminal, const struct query *query);

/* Whether, without us, the asker would have used the earlier askpass. */
bool person_prefers_askpass(const struct query *query);

/* That askpass prints its own answer. The second returns whether it has. */
_Noreturn void person_become_askpass(const char *prompt);
bool person_run_askpass(const char *prompt);

/* Asks as the asker would have without any askpass. `terminal` may be -1. */
const char *person_ask_directly(int terminal, const struct query *query);

/* How `run` answers the prompts of its command. No login waits for another's token, unless it would be the same. */

struct server_settings {
    struct channel channel;
    struct list profiles;
    struct list hosts;           /* patterns that a host must fit too, unless it is empty */
    bool first_host_only;        /* the first host that asks, but for a jump host, becomes the only member of `hosts` */
    struct client_token initial; /* from the first profile, or all zeroes */
};

/* Returns when the command has ended. */
void server_run(const struct server_settings *given);

#endif
