/*
 * `run` stays as the command's parent and holds all the state. ssh and sudo start this program again as their
 * askpass, which brings each prompt here. So a token is only ever in memory, sockets and pipes.
 */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/base/text.h"
#include "tools/cli/cli.h"
#include "tools/cli/run/channel.h"
#include "tools/cli/run/child.h"
#include "tools/cli/run/logins.h"

static struct supply supply;
static struct logins logins = {.supply = &supply};

static const struct cli_option options[] = {
    {"token-file", "FILE", "read the token from this file at each login", .value = &supply.file},
    {"token-command", "COMMAND", "run this shell command at each login; it prints the token", .value = &supply.command},
    {"kubeconfig", "FILE", "use the token that kubectl would", .value = &supply.kubeconfig},
    {"context", "NAME", "the kubeconfig's context (its current one)", .value = &supply.context},
    {"host", "HOST", "a host that may have the token; repeat for more (the first that asks)", .values = &logins.hosts},
    {0},
};

static struct response respond(struct job *job, const struct query *query, pid_t askpass_id)
{
    const struct prompt prompt = prompt_read(job, query->prompt, query->from_sudo);
    pid_t parent = process_find(job, askpass_id).parent;
    const char *answer = NULL;

    if (parent == 0) {
        cli_print(job, stderr, "pam-k8s-oidc: /proc does not show which process asks for the token");
        return (struct response){RESPONSE_NONE};
    }

    const struct process asker = process_find(job, parent);
    enum ruling ruling = logins_answer(job, &logins, &asker, &prompt, &answer);
    if (ruling == RULING_ANSWER)
        return (struct response){RESPONSE_ANSWER, answer};
    if (ruling != RULING_FAILED && query->has_terminal) {
        /* Or the user would wonder why the token did not do. */
        if (ruling == RULING_ASKED_AGAIN || (prompt_may_start(&prompt) && prompt.host))
            cli_fail(job, EXIT_NO);
        return (struct response){RESPONSE_TERMINAL};
    }
    if (ruling == RULING_ASKED_AGAIN)
        job_prefix(job, "Permission denied, with no terminal to ask on");
    if (ruling == RULING_NOT_OURS)
        job_prefix(job, "there is no terminal to ask on");
    cli_fail(job, EXIT_NO);

    /* Given no answer, ssh sends an empty one, up to six times. Each is a failed login on the server, or the
     * start of a browser sign-in that nobody sees. */
    if (prompt.host && asker.is_ssh)
        child_stop_ssh(asker.id);
    return (struct response){RESPONSE_NONE};
}

/* Each prompt has a job of its own, so that a long run does not grow and keeps no old token. */
static void serve(const struct job *whole, const struct channel *channel)
{
    struct query query;
    struct job job;
    pid_t peer = 0;

    job_start(&job);
    job.client = true;
    job.helper = whole->helper;

    int connection = channel_accept(&job, channel, &query, &peer);
    if (connection >= 0)
        channel_respond(&job, connection, respond(&job, &query, peer));
    job_finish(&job);
}

static bool become_askpass(struct job *job, const struct channel *channel)
{
    char self[PATH_MAX];

    if (!realpath("/proc/self/exe", self))
        return FAIL(job, REASON_UNAVAILABLE, "cannot read /proc/self/exe: %s", text_errno(job, errno));

    const char *const variables[][2] = {
        {"SSH_ASKPASS", job_format(job, ASKPASS_FOR_SSH "%s", self)},
        {"SSH_ASKPASS_REQUIRE", "force"},
        {"SUDO_ASKPASS", job_format(job, ASKPASS_FOR_SUDO "%s", self)},
        {CHANNEL_VARIABLE, channel->address},
    };
    for (size_t i = 0; i < COUNT(variables); i++)
        if (setenv(variables[i][0], variables[i][1], 1) != 0)
            job_starve(job);
    return !job->starved;
}

/* `sftp -b` tells ssh to try no password, unless an earlier option has said otherwise. */
static char **allow_passwords(struct job *job, char **words)
{
    struct list changed = {0};

    if (!text_is(words[0], "sftp") && !text_ends(words[0], "/sftp"))
        return words;
    list_add(job, &changed, words[0]);
    list_add(job, &changed, "-oBatchMode=no");
    while (*words)
        list_add(job, &changed, *++words);
    return job->starved ? NULL : (char **)changed.at;
}

static int run(struct job *job, char **words)
{
    struct channel channel;

    if (!!supply.file + !!supply.command + !!supply.kubeconfig != 1)
        return cli_bad_usage(job, &run_command, "give one of --token-file, --token-command and --kubeconfig");
    if (supply.context && !supply.kubeconfig)
        return cli_bad_usage(job, &run_command, "--context needs --kubeconfig");
    if (!*words)
        return cli_bad_usage(job, &run_command, "give a command to run, after --");
    if (supply.file && text_after(supply.file, "eyJ") && access(supply.file, F_OK) != 0)
        return cli_bad_usage(job, &run_command, "--token-file takes the path of a file, not the token");

    prctl(PR_SET_DUMPABLE, 0); /* no token in a core file */
    job->client = true;
    logins.job = job;
    if (!supply_open(job, &supply) || !channel_listen(job, &channel) || !become_askpass(job, &channel) ||
        !(words = allow_passwords(job, words)))
        return cli_fail(job, EXIT_CANNOT_TELL);

    int failure = child_start(job, words);
    if (failure)
        return cli_fail(job, failure);
    while (child_wait(channel.listener))
        serve(job, &channel);
    logins_forget(&logins);
    return child_status();
}

const struct command run_command = {
    .name = "run",
    .usage = "(--token-file F | --token-command C | --kubeconfig F [--context X]) [--host H]... -- COMMAND...",
    .summary = "Run ssh, scp, sftp, rsync, git or sudo -A, and answer its password prompts with a token.",
    .options = options,
    .uses_helper = true,
    .takes_command = true,
    .run = run,
};
