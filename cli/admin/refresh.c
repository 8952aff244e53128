/* `refresh`: the order of its steps, and what it does for each source. */
#include <unistd.h>

#include "cli/admin/check.h"
#include "host/issuer/issuer.h"
#include "host/replay/replay.h"

static bool sessions_only, skips_notice;
static const char *metrics_path;

/* One for each source, in memory that is shared with the sources' processes. */
static struct source_outcome *outcomes;

static struct source_outcome *outcome_of(const struct config *config, const struct source *source)
{
    size_t i = 0;

    while (config->sources.at[i] != source)
        i++;
    return &outcomes[i];
}

static bool fail(struct error *error, const struct source *source)
{
    error_prefix(error, source->name);
    cli_fail(error, EXIT_NO);
    return false;
}

static bool refresh_token(const struct config *config, const struct source *source)
{
    struct error error;
    const char *done = renewal_run(&error, config, source);

    if (!done) {
        error_prefix(&error, "the token is not renewed");
        return fail(&error, source);
    }
    cli_print(stdout, "%s: %s", source->name, done);
    return true;
}

static bool refresh_keys(const struct config *config, const struct source *source)
{
    const struct deadline deadline = deadline_after(config->timeout * 1000);
    struct error error;

    if (source_uses_review(source) || source->jwks_file) {
        cli_print(stdout, "%s: nothing to fetch for %s", source->name, source->jwks_file ? "jwksFile" : "TokenReview");
        return true;
    }

    const json_t *set = keys_refresh(&error, &deadline, config, source);
    if (!set)
        return fail(&error, source);
    cli_print(stdout, "%s: %zu key%s cached", source->name, jwks_count(set), cli_plural(jwks_count(set)));
    return true;
}

/* Tries what a login needs besides fetched keys. Only the metrics have a use for that. */
static bool probe(const struct config *config, const struct source *source)
{
    struct error error;

    if (source->jwks_file && !keys_read_file(&error, source))
        return fail(&error, source);
    if (!check_reviews(&error, config, source))
        return fail(&error, source);

    const struct deadline deadline = deadline_after(config->timeout * 1000);
    if (!lease_probe(&error, &deadline, config, source))
        return fail(&error, source);
    return true;
}

static bool clear_leases(const struct config *config, const struct source *source)
{
    struct error error;

    if (!lease_clear(&error, config, source))
        return fail(&error, source);
    return true;
}

/* The token comes first, because the other steps use it. Each step has its own timeout. */
static bool refresh_source(const struct config *config, const struct source *source)
{
    struct source_outcome *outcome = outcome_of(config, source);

    if (source->renew_token)
        outcome->renewal_ok = refresh_token(config, source);
    else
        outcome->renewal_ok = true;

    bool is_up = refresh_keys(config, source);
    if (is_up && metrics_path)
        is_up = probe(config, source);
    outcome->up = is_up;

    bool is_cleared = clear_leases(config, source);
    return is_cleared && outcome->renewal_ok && outcome->up;
}

static bool write_template(const void *config)
{
    struct error error;

    if (cli_refresh_new_accounts(&error, config))
        return true;
    cli_fail(&error, EXIT_NO);
    return false;
}

/* Writing the template looks up a group. A look-up that hangs must not hold up the renewal of a token. */
static bool refresh_new_accounts(const struct config *config)
{
    enum bounded_result result =
        *cli_run_bounded(&(struct list){.at = (const void *[]){config}, .count = 1}, write_template);

    if (result == BOUNDED_NO_ANSWER)
        cli_print(stderr, "pam-k8s-oidc: ownAccount's group was not looked up in time; check /etc/nsswitch.conf");
    return result == BOUNDED_TRUE;
}

static int refresh_files(const struct config *config)
{
    struct error error;
    int status = EXIT_YES;

    outcomes = cli_shared_memory((config->sources.count + 1) * sizeof(*outcomes));
    if (!refresh_new_accounts(config))
        status = EXIT_NO;
    if (!cli_each_source(config, &config->sources, refresh_source))
        status = EXIT_NO;
    if (config_has_single_use(config) && !replay_clear(&error, config->state_directory))
        status = cli_fail(&error, EXIT_NO);
    return status;
}

/* Sessions and accounts come first, so that an issuer that hangs delays no ban. Only root has any. */
static int refresh(char **arguments)
{
    struct error error;

    (void)arguments;
    if (sessions_only && metrics_path)
        return cli_bad_usage(&refresh_command, "--metrics does not go with --sessions-only");

    int status = EXIT_YES;
    if (sessions_only || geteuid() == 0)
        status = cli_refresh_sessions(skips_notice);
    status = cli_worse(status, cli_refresh_accounts(FOR_REFRESH));
    if (sessions_only)
        return status;

    const struct config *config = cli_config(&error);
    if (config)
        status = cli_worse(status, refresh_files(config));
    else
        status = cli_worse(status, cli_fail(&error, EXIT_CANNOT_TELL));
    if (metrics_path && !metrics_write(&error, metrics_path, config, outcomes, status == EXIT_YES))
        status = cli_worse(status, cli_fail(&error, EXIT_NO));
    return status;
}

static const struct cli_option options[] = {
    {"sessions-only", NULL, "only judge the sessions, and lock the accounts of banned owners", .flag = &sessions_only},
    {"now", NULL, "end what is past maxSession or until, without five minutes' warning", .flag = &skips_notice},
    {"metrics", "FILE", "also try each source, and write metrics for node_exporter", .value = &metrics_path},
    {0},
};

const struct command refresh_command = {
    .name = "refresh",
    .usage = "[--sessions-only | --metrics FILE] [--now] [--config FILE]",
    .summary = "End the sessions that have lost their access, renew tokens, fetch keys, and clear old records.",
    .options = options,
    .reads_config = true,
    .uses_helper = true,
    .run = refresh,
};
