/* The command's input and output. */
#include <errno.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#include "cli/cli.h"
#include "common/nolibs/bounds.h"
#include "common/util/file.h"
#include "common/util/text.h"

enum {
    MAX_LINE_BYTES = 16 * 1024
};

const char *cli_read_token(struct error *error)
{
    const char *text = NULL;
    struct bytes input;

    if (isatty(STDIN_FILENO))
        fputs("Paste the token, then press Enter and Ctrl-D.\n", stderr);
    if (bytes_read(STDIN_FILENO, MAX_FILE_BYTES, &input)) {
        text = file_clean_text(input);
        if (!text)
            error_set(error, REASON_MALFORMED, "the input holds NUL bytes, as UTF-16 does; save it as UTF-8 text");
    } else if (errno == EFBIG) {
        error_set(error, REASON_TOO_LARGE, "the token is over the limit of %d bytes", MAX_TOKEN_BYTES);
    } else {
        error_set(error, REASON_UNAVAILABLE, "cannot read standard input: %s", strerror(errno));
    }
    return text;
}

void cli_forbid_core_file(void)
{
#ifdef __linux__
    prctl(PR_SET_DUMPABLE, 0);
#endif
}

void cli_print(FILE *stream, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    const char *line = text_escape(xvformat(format, args), "", MAX_LINE_BYTES);
    va_end(args);
    fprintf(stream, "%s\n", line);
}

void cli_print_step(const char *verdict, const char *name, const struct error *outcome)
{
    const char *indent = "                ";

    cli_print(stdout, "%-5s %-9s %s", verdict, name, outcome->detail);
    if (outcome->expected) {
        cli_print(stdout, "%sexpected: %s", indent, outcome->expected);
        cli_print(stdout, "%sactual:   %s", indent, outcome->actual);
    }
    if (outcome->fix)
        cli_print(stdout, "%sfix:      %s", indent, outcome->fix);
}

int cli_fail(const struct error *error, int status)
{
    fflush(stdout);
    cli_print(stderr, "pam-k8s-oidc: %s", error_message(error));
    return status;
}

int cli_bad_usage(const struct command *command, const char *message)
{
    cli_print(stderr, "pam-k8s-oidc %s: %s", command->name, message);
    fprintf(stderr, "Usage: pam-k8s-oidc %s %s\nTry --help for more.\n", command->name, command->usage);
    return EXIT_CANNOT_TELL;
}
