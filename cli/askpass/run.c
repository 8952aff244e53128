/* `env` and `run`: the two ways to make this program the askpass. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/askpass/askpass.h"
#include "cli/cli.h"
#include "cli/tokens/child.h"
#include "cli/tokens/user_askpass.h"
#include "common/util/file.h"
#include "common/util/text.h"

static const struct error no_own_path = {.reason = REASON_UNAVAILABLE, .detail = "cannot find this program's own path"};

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
    const struct user_askpass user_askpass = user_askpass_find();
    const char *self = file_own_program();

    (void)arguments;
    if (!self)
        return cli_fail(&no_own_path, EXIT_CANNOT_TELL);
    print_export(USER_ASKPASS_VARIABLE, user_askpass.askpass);
    print_export(USER_REQUIRE_VARIABLE, user_askpass.require);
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

/*
 * `run` stays as the command's parent and holds all the state. ssh and sudo start this program again as their
 * askpass, which brings each prompt here. So a token is only ever in memory, sockets and pipes.
 */

static struct profile source;
static struct server_settings settings;

static const struct cli_option options[] = {
    {"token-file", "FILE", "read the token from this file at each login", .value = &source.token_file},
    {"token-command", "COMMAND", "run this shell command at each login; it prints the token",
     .value = &source.token_command},
    {"kubeconfig", "FILE", "use the token that kubectl would", .value = &source.kubeconfig},
    {"context", "NAME", "the kubeconfig's context (default: its current one)", .value = &source.context},
    {"host", "HOST", "a host that may have the token, or a pattern with *; repeat for more", .values = &settings.hosts},
    {0},
};

/* For the command alone. A tool that prints a token gets the user's own environment. */
static char **command_environment(const char *self, const struct channel *channel)
{
    const char *const ours[] = {
        xformat("SSH_ASKPASS=" ASKPASS_FOR_SSH "%s", self),
        "SSH_ASKPASS_REQUIRE=force",
        xformat("SUDO_ASKPASS=" ASKPASS_FOR_SUDO "%s", self),
        xformat(CHANNEL_VARIABLE "=%s", channel->address),
    };
    struct list environment = {0};

    for (char **assignment = environ; *assignment; assignment++) {
        bool is_replaced = false;

        for (size_t i = 0; i < COUNT(ours); i++)
            is_replaced |= strncmp(*assignment, ours[i], strcspn(ours[i], "=") + 1) == 0;
        if (!is_replaced)
            list_add(&environment, *assignment);
    }
    for (size_t i = 0; i < COUNT(ours); i++)
        list_add(&environment, ours[i]);
    list_add(&environment, NULL);
    return (char **)environment.at;
}

/* `sftp -b` tells ssh to try no password, unless an earlier option has said otherwise. */
static char **allow_passwords(char **arguments)
{
    struct list changed = {0};

    if (!text_is(arguments[0], "sftp") && !text_ends(arguments[0], "/sftp"))
        return arguments;
    list_add(&changed, arguments[0]);
    list_add(&changed, "-oBatchMode=no");
    while (*arguments)
        list_add(&changed, *++arguments);
    return (char **)changed.at;
}

/* Reads a file or a kubeconfig before the command starts. So an error shows at once, and a plugin has the terminal. */
static bool use_options(struct error *error)
{
    list_add(&source.hosts, "*");
    list_add(&settings.profiles, &source);
    settings.first_host_only = settings.hosts.count == 0;
    if (source.token_command)
        return true;
    if (!token_source_get(error, &source, NULL, false, &settings.initial))
        return false;
    source.context = settings.initial.context_name; /* whatever `kubectl config use-context` does later */
    return true;
}

static int run(char **arguments)
{
    int sources = profile_count_sources(&source);
    struct error error;
    const char *self = file_own_program();

    if (sources > 1)
        return cli_bad_usage(&run_command, "give one of --token-file, --token-command and --kubeconfig");
    if (source.context && !source.kubeconfig)
        return cli_bad_usage(&run_command, "--context needs --kubeconfig");
    if (!*arguments)
        return cli_bad_usage(&run_command, "give a command to run, after --");
    if (source.token_file && text_after(source.token_file, "eyJ") && access(source.token_file, F_OK) != 0)
        return cli_bad_usage(&run_command, "--token-file takes the path of a file, not the token");

    cli_forbid_core_file();
    if (!self)
        return cli_fail(&no_own_path, EXIT_CANNOT_TELL);
    if (sources == 1 && !use_options(&error))
        return cli_fail(&error, EXIT_CANNOT_TELL);
    if (sources == 0 && !profiles_load(&error, &settings.profiles))
        return cli_fail(&error, EXIT_CANNOT_TELL);
    if (settings.profiles.count == 0)
        return cli_bad_usage(&run_command, "there is no profile, so give one of --token-file, --token-command and "
                                           "--kubeconfig, or run: pam-k8s-oidc login");
    if (!channel_listen(&error, &settings.channel))
        return cli_fail(&error, EXIT_CANNOT_TELL);

    int failure = child_start(&error, allow_passwords(arguments), command_environment(self, &settings.channel));
    if (failure) {
        channel_close(&settings.channel);
        return cli_fail(&error, failure);
    }
    server_run(&settings);
    return child_status();
}

const struct command run_command = {
    .name = "run",
    .usage = "[--token-file F | --token-command C | --kubeconfig F [--context X]] [--host H]... -- COMMAND...",
    .summary = "Run ssh, scp, sftp, rsync, git or sudo -A, and answer its password prompts with a token.",
    .options = options,
    .uses_helper = true,
    .takes_command = true,
    .run = run,
};
