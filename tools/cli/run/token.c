#include "tools/cli/cli.h"
#include "tools/cli/run/worker.h"

/* The renewal of a sign-in must outlive a caller that kills this process. Any other source may have the terminal, with
 * no limit. */
static bool obtain(struct error *error, const struct profile *profile, struct obtained *out)
{
    struct worker worker;

    if (!profile->issuer_url)
        return token_source_get(error, profile, false, out);
    return worker_start(error, profile, NULL, &worker) && worker_finish(error, &worker, out);
}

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
    if (!obtain(&error, profile, &obtained) || !token_source_check_expiry(&error, &obtained))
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
