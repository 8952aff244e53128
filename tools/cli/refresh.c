#include <unistd.h>

#include "common/keys/jwks.h"
#include "common/keys/keys.h"
#include "common/state/replay.h"
#include "tools/cli/host.h"

static bool sessions_only;

static bool refresh_source(const struct config *config, const struct source *source)
{
    const struct deadline deadline = deadline_after(config->timeout * 1000);
    struct error error;

    if (source_uses_review(source) || source->jwks_file) {
        cli_print(stdout, "%s: nothing to fetch for %s", source->name, source->jwks_file ? "jwksFile" : "TokenReview");
        return true;
    }

    const json_t *set = keys_refresh(&error, &deadline, config, source);
    if (!set) {
        error_prefix(&error, source->name);
        cli_fail(&error, EXIT_NO);
        return false;
    }
    cli_print(stdout, "%s: %zu key%s cached", source->name, jwks_count(set), jwks_count(set) == 1 ? "" : "s");
    return true;
}

static int refresh_files(void)
{
    struct error error;
    const struct config *config = cli_config(&error);
    int status = EXIT_YES;

    if (!config)
        return cli_fail(&error, EXIT_CANNOT_TELL);
    if (!cli_refresh_new_accounts(&error, config))
        status = cli_fail(&error, EXIT_NO);
    if (!cli_each_source(config, &config->sources, refresh_source))
        status = EXIT_NO;
    if (config_has_single_use(config) && !replay_clear(&error, config->state_directory))
        status = cli_fail(&error, EXIT_NO);
    return status;
}

/* Sessions come first, so that an issuer that hangs delays no ban. Only root has any. */
static int refresh(char **arguments)
{
    int sessions = sessions_only || geteuid() == 0 ? cli_refresh_sessions() : EXIT_YES;
    int files = sessions_only ? EXIT_YES : refresh_files();

    (void)arguments;
    return sessions > files ? sessions : files;
}

static const struct cli_option options[] = {
    {"sessions-only", NULL, "only judge the sessions", .flag = &sessions_only},
    {0},
};

const struct command refresh_command = {
    .name = "refresh",
    .usage = "[--sessions-only] [--config FILE]",
    .summary = "End the sessions that have lost their access, fetch every key set, and clear old records.",
    .options = options,
    .reads_config = true,
    .uses_helper = true,
    .run = refresh,
};
