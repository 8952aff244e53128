/* What the subcommands of pam-k8s-oidc share. Each subcommand is one `struct command`, which main.c lists. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <stdio.h>

#include "common/util/error.h"
#include "common/util/list.h"

#ifndef __linux__
extern char **environ;
#endif

enum exit_status {
    EXIT_YES = 0,
    EXIT_NO = 1,
    EXIT_CANNOT_TELL = 2, /* or bad usage */
};

/* Exactly one of `flag`, `value` and `values` is set. */
struct cli_option {
    const char *name; /* without "--"; NULL ends a table */
    const char *placeholder, *help;
    bool *flag;
    const char **value;
    struct list *values;
};

struct command {
    const char *name, *usage, *summary;
    const struct cli_option *options; /* may be NULL */
    bool reads_config;                /* adds --config */
    bool uses_helper;                 /* adds --helper */
    bool takes_command;               /* a command to run follows the options */
    bool takes_name;                  /* one word may stand before or after the options: arguments[0], or NULL */
    int (*run)(char **arguments);
};

/* For a client, and for a host. */
extern const struct command env_command, login_command, logout_command, run_command, split_command, status_command,
    token_command;
extern const struct command enable_command, disable_command, accounts_command, accounts_release_command, ban_command,
    unban_command, check_command, explain_command, init_command, refresh_command, sessions_command,
    sessions_end_command;

/*
 * `run` and `env` give ssh and sudo this program's path, each with its own prefix. So argv[0] tells askpass which of
 * them called it. The text of a prompt cannot change that, and is never read as a subcommand.
 */
#define ASKPASS_FOR_SSH "/."
#define ASKPASS_FOR_SUDO "/./."

bool askpass_is_called(int argc, char **argv);
int askpass(char **argv);

/* The value of --config, or the default. */
const char *cli_config_path(void);
bool cli_config_is_given(void);

/* Standard input as text, without the white space around it; NULL if it is too large or not text. */
const char *cli_read_token(struct error *error);

enum {
    SUDO_PART_BYTES = 500 /* with "K/N:" before it, a part stays below sudo's limit */
};

/* A token as "1/N:..." to "N/N:...", with pieces of `size` bytes. */
struct list cli_split_token(const char *token, int size);

/* Keeps tokens out of a core file, where the system can do that for this process alone. */
void cli_forbid_core_file(void);

/* Prints one line, with everything but printable ASCII escaped. */
void cli_print(FILE *stream, const char *format, ...) PRINTF_LIKE(2, 3);

/* Prints a step with its expected and actual values and its fix. `verdict` is the word in the margin. */
void cli_print_step(const char *verdict, const char *name, const struct error *outcome);

/* Prints the error to standard error, and returns `status`. */
int cli_fail(const struct error *error, int status);

/* Prints the message and where to find help, and returns EXIT_CANNOT_TELL. */
int cli_bad_usage(const struct command *command, const char *message);

#endif
