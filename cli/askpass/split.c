/* `split`, and cutting a token into the parts that fit a prompt. */
#include "cli/cli.h"
#include "common/oidc/bound.h"

struct list cli_split_token(const char *token, int size)
{
    size_t total = (strlen(token) + (size_t)size - 1) / (size_t)size;
    struct list parts = {0};

    for (size_t i = 0; i < total; i++)
        list_add(&parts, xformat("%zu/%zu:%.*s", i + 1, total, size, token + i * (size_t)size));
    return parts;
}

static int split(char **arguments)
{
    struct error error;
    const char *token = cli_read_token(&error);
    struct sent_token sent;

    (void)arguments;
    if (!token && error.reason == REASON_UNAVAILABLE)
        return cli_fail(&error, EXIT_CANNOT_TELL);
    if (!token || !sent_token_parse(&error, token, &sent))
        return cli_fail(&error, EXIT_NO);

    const struct list parts = cli_split_token(token, SUDO_PART_BYTES);
    FOR_EACH (const char *part, &parts)
        puts(part);
    return EXIT_YES;
}

const struct command split_command = {
    .name = "split",
    .usage = "< TOKEN",
    .summary = "Cut a token into parts, one a line, for sudo -S, su and pamtester.",
    .run = split,
};
