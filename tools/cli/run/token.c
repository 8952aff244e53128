#include "tools/cli/cli.h"

static int token(char **arguments)
{
    (void)arguments;
    return EXIT_CANNOT_TELL;
}

const struct command token_command = {
    .name = "token",
    .usage = "",
    .summary = "Print a current token.",
    .uses_helper = true,
    .takes_name = true,
    .run = token,
};
