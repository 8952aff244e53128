#include "tools/cli/cli.h"
#include "tools/cli/run/token_source.h"

static int token(char **arguments)
{
    struct list profiles = {0};
    struct obtained obtained;
    struct error error;

    cli_forbid_core_file();
    if (!profiles_load(&error, &profiles))
        return cli_fail(&error, EXIT_CANNOT_TELL);

    const struct profile *profile = profile_by_name(&error, &profiles, arguments[0]);
    if (!profile)
        return cli_fail(&error, EXIT_CANNOT_TELL);
    if (!token_source_get(&error, profile, false, &obtained) || !token_source_check_expiry(&error, &obtained))
        return cli_fail(&error, EXIT_NO);
    puts(obtained.token);
    return EXIT_YES;
}

const struct command token_command = {
    .name = "token",
    .usage = "[NAME]",
    .summary = "Print a current token of a profile, for psql and libraries.",
    .uses_helper = true,
    .takes_name = true,
    .run = token,
};
