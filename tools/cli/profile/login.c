#include "tools/cli/cli.h"

static int login(char **arguments)
{
    (void)arguments;
    return EXIT_CANNOT_TELL;
}

const struct command login_command = {
    .name = "login",
    .usage = "",
    .summary = "Sign in at a provider, once.",
    .uses_helper = true,
    .takes_name = true,
    .run = login,
};
