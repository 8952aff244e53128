#include "cli/cli.h"
#include "cli/tokens/user_askpass.h"
#include "common/util/file.h"

/* In single quotes, so that the value stays text for the shell. */
static void print_export(const char *name, const char *value)
{
    printf("export %s='", name);
    for (; *value; value++) {
        if (*value == '\'')
            fputs("'\\''", stdout);
        else
            putchar(*value);
    }
    puts("';");
}

/* It reads no profile: a shell must start, whatever is in that file. */
static int env(char **arguments)
{
    const struct earlier earlier = earlier_find();
    const char *self = file_own_program();

    (void)arguments;
    if (!self)
        return cli_fail(&(struct error){REASON_UNAVAILABLE, "cannot find this program's own path"}, EXIT_CANNOT_TELL);
    print_export(EARLIER_ASKPASS, earlier.askpass);
    print_export(EARLIER_REQUIRE, earlier.require);
    print_export("SSH_ASKPASS", xformat(ASKPASS_FOR_SSH "%s", self));
    print_export("SSH_ASKPASS_REQUIRE", "force");
    return EXIT_YES;
}

const struct command env_command = {
    .name = "env",
    .usage = "",
    .summary = "Print the shell commands with which plain ssh gets its tokens from the profiles.",
    .run = env,
};
