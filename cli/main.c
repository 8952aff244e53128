/* pam-k8s-oidc: chooses a subcommand and reads its options. */
#include <getopt.h>
#include <string.h>

#include "cli/cli.h"
#include "common/https/helper.h"
#include "common/nolibs/verifier_protocol.h"
#include "common/util/file.h"
#include "common/util/text.h"

enum {
    MAX_OPTIONS = 16,
    FIRST_OPTION = 256, /* getopt_long() returns this plus the index of the option */
};

static const struct command *const commands[] = {
#ifndef WITHOUT_MODULE
    &enable_command,  &disable_command,  &check_command,        &explain_command,  &init_command,
    &refresh_command, &sessions_command, &sessions_end_command, &accounts_command, &accounts_release_command,
    &ban_command,     &unban_command,
#endif
    &login_command,   &logout_command,   &status_command,       &env_command,      &token_command,
    &run_command,     &split_command,
};

static const char *config_path, *helper_option_value;
static bool wants_help;

static const struct cli_option config_option = {.name = "config",
                                                .placeholder = "FILE",
                                                .help = "the config file (" DEFAULT_CONFIG_PATH ")",
                                                .value = &config_path};
static const struct cli_option helper_option = {.name = "helper",
                                                .placeholder = "FILE",
                                                .help = "the fetch helper, if it is not where it was installed",
                                                .value = &helper_option_value};
static const struct cli_option help_option = {
    .name = "help", .placeholder = NULL, .help = "print this help", .flag = &wants_help};

const char *cli_config_path(void)
{
    return config_path ? config_path : DEFAULT_CONFIG_PATH;
}

bool cli_config_is_given(void)
{
    return config_path != NULL;
}

static void print_overview(FILE *stream)
{
    fputs("Usage: pam-k8s-oidc SUBCOMMAND [OPTION]...\n\n", stream);
    for (size_t i = 0; i < COUNT(commands); i++)
        fprintf(stream, "  %-17s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nEach subcommand has --help. Exit status: 0 for yes, 1 for no, 2 for no answer or bad usage.\n", stream);
}

static void print_help(const struct command *command, const struct list *options)
{
    printf("Usage: pam-k8s-oidc %s %s\n\n%s\n\n", command->name, command->usage, command->summary);
    FOR_EACH (const struct cli_option *option, options) {
        const char *usage = option->name;

        if (!option->flag)
            usage = xformat("%s %s", option->name, option->placeholder);
        printf("  --%-23s %s\n", usage, option->help);
    }
}

/* Returns a usage error, or NULL. The error never quotes a value, which could be a token given by mistake. */
static const char *read_options(const struct list *options, int argc, char **argv)
{
    struct option table[MAX_OPTIONS + 1] = {0};

    for (size_t i = 0; i < options->count && i < MAX_OPTIONS; i++) {
        const struct cli_option *option = options->at[i];

        table[i] = (struct option){.name = option->name,
                                   .has_arg = option->flag ? no_argument : required_argument,
                                   .flag = NULL,
                                   .val = FIRST_OPTION + (int)i};
    }
    for (int index = optind;; index = optind) {
        int found = getopt_long(argc, argv, "+:h", table, NULL);

        if (found == -1)
            return NULL;

        const char *given = text_slice(argv[index], strcspn(argv[index], "="));
        if (found == '?')
            return xformat("%s is not an option here", given);
        if (found == ':')
            return xformat("%s needs a value", given);

        const struct cli_option *option = &help_option;
        if (found != 'h')
            option = options->at[found - FIRST_OPTION];
        if (option->flag)
            *option->flag = true;
        else if (option->values)
            list_add(option->values, optarg);
        else if (option->value && !*option->value)
            *option->value = optarg;
        else
            return xformat("--%s is given twice", option->name);
    }
}

static int run_subcommand(const struct command *command, int argc, char **argv)
{
    struct list options = {0};

    for (const struct cli_option *option = command->options; option && option->name; option++)
        list_add(&options, option);
    if (command->reads_config)
        list_add(&options, &config_option);
    if (command->uses_helper)
        list_add(&options, &helper_option);
    list_add(&options, &help_option);

    char *name = NULL;
    const char *usage_error = read_options(&options, argc, argv);
    if (!usage_error && command->takes_name && argv[optind]) {
        name = argv[optind++];
        usage_error = read_options(&options, argc, argv);
    }
    if (usage_error)
        return cli_bad_usage(command, usage_error);
    if (wants_help) {
        print_help(command, &options);
        return EXIT_YES;
    }
    if (argv[optind] && command->takes_name)
        return cli_bad_usage(command, "it takes one name");
    if (argv[optind] && !command->takes_command)
        return cli_bad_usage(command, "it takes options only");
    if (helper_option_value) {
        struct error error;
        const char *path = file_absolute(&error, helper_option_value);

        if (!path)
            return cli_fail(&error, EXIT_CANNOT_TELL);
        helper_choose(path);
    }
    if (command->takes_name)
        return command->run((char *[]){name, NULL});
    return command->run(argv + optind);
}

static int dispatch(int argc, char **argv)
{
    const char *argument = argc > 1 ? argv[1] : NULL;
    const char *two_words = argc > 2 ? xformat("%s %s", argv[1], argv[2]) : NULL;

    for (size_t i = 0; i < COUNT(commands); i++)
        if (text_is(two_words, commands[i]->name))
            return run_subcommand(commands[i], argc - 2, argv + 2);
    for (size_t i = 0; i < COUNT(commands); i++)
        if (text_is(argument, commands[i]->name))
            return run_subcommand(commands[i], argc - 1, argv + 1);
    if (text_is(argument, "--version")) {
        puts("pam-k8s-oidc " PACKAGE_VERSION);
        return EXIT_YES;
    }

    if (text_is(argument, "--help") || text_is(argument, "-h") || text_is(argument, "help")) {
        print_overview(stdout);
        return EXIT_YES;
    }
    if (argument)
        cli_print(stderr, "pam-k8s-oidc: there is no subcommand \"%.20s\"", argument);
    print_overview(stderr);
    return EXIT_CANNOT_TELL;
}

int main(int argc, char **argv)
{
    int status = askpass_is_called(argc, argv) ? askpass(argv) : dispatch(argc, argv);

    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    fputs("pam-k8s-oidc: cannot write to standard output\n", stderr);
    return EXIT_CANNOT_TELL;
}
