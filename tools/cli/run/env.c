#include "tools/cli/cli.h"

static int env(char **arguments)
{
    (void)arguments;
    return EXIT_CANNOT_TELL;
}

const struct command env_command = {
    .name = "env",
    .usage = "",
    .summary = "Print the variables with which plain ssh uses the profiles.",
    .run = env,
};
