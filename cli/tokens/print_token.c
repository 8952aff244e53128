/* `token`: prints a current token of a profile. */
#include "cli/cli.h"
#include "cli/tokens/token_source.h"
#include "common/oidc/bound.h"
#include "common/util/text.h"

static const char *audience;

/*
 * A worker renews a sign-in, so that the renewal is finished even if this process is killed. Any other source runs
 * here, with the terminal and without a time limit.
 */
static bool get_token(struct error *error, const struct profile *profile, struct client_token *out)
{
    struct subprocess worker;

    if (!profile->issuer_url)
        return token_source_get(error, profile, NULL, false, out);
    if (!token_worker_start(error, profile, NULL, NULL, &worker))
        return false;
    return token_worker_finish(error, &worker, out);
}

static int token(char **arguments)
{
    struct list profiles = {0};
    struct client_token client_token;
    struct error error;

    cli_forbid_core_file();
    if (!profiles_load(&error, &profiles))
        return cli_fail(&error, EXIT_CANNOT_TELL);

    const struct profile *profile = profile_by_name(&error, &profiles, arguments[0]);
    if (!profile)
        return cli_fail(&error, EXIT_CANNOT_TELL);
    if (profile->bound_client_id && !audience)
        return cli_bad_usage(&token_command, "this profile gives out only bound tokens; add --audience URL, with a URL "
                                             "from the host's boundTo");
    if (!profile->bound_client_id && audience)
        return cli_bad_usage(&token_command, "--audience needs a profile with boundClientId");
    if (audience && (!text_is_word(audience) || !strstr(audience, "://")))
        return cli_bad_usage(&token_command, "--audience must be a URL, such as ssh://db.example.com");

    if (audience && text_after(audience, SSH_SCHEME))
        audience = token_source_audience(text_after(audience, SSH_SCHEME));

    if (!get_token(&error, profile, &client_token))
        return cli_fail(&error, EXIT_NO);

    const char *answer = token_source_answer(&error, &client_token, audience);
    if (!answer)
        return cli_fail(&error, EXIT_NO);
    puts(answer);
    return EXIT_YES;
}

static const struct cli_option options[] = {
    {"audience", "URL", "bind the token to this member of a host's boundTo", .value = &audience},
    {0},
};

const struct command token_command = {
    .name = "token",
    .usage = "[NAME] [--audience URL]",
    .summary = "Print a current token of a profile, for psql and libraries.",
    .options = options,
    .uses_helper = true,
    .takes_name = true,
    .run = token,
};
