#include "common/token/answer.h"
#include "common/token/jws.h"
#include "tools/cli/cli.h"

static int split(struct job *job, char **words)
{
    const char *token = cli_read_token(job);
    struct list parts = {0};
    struct jws jws;

    (void)words;
    if (!token || !jws_parse(job, token, &jws) || !answer_split(job, token, &parts))
        return cli_fail(job, job->reason == REASON_UNAVAILABLE ? EXIT_CANNOT_TELL : EXIT_NO);
    for (size_t i = 0; i < parts.count; i++)
        puts(parts.at[i]);
    return EXIT_YES;
}

const struct command split_command = {
    .name = "split",
    .usage = "< TOKEN",
    .summary = "Cut a token into parts, one a line, for sudo -S, su and pamtester.",
    .run = split,
};
