#include "tools/cli/cli.h"

static int logout(char **arguments)
{
    (void)arguments;
    return EXIT_CANNOT_TELL;
}

const struct command logout_command = {
    .name = "logout",
    .usage = "",
    .summary = "Revoke and delete what login has kept.",
    .uses_helper = true,
    .takes_name = true,
    .run = logout,
};
