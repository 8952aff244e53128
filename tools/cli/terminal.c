/* The command's input and output. */
#include <errno.h>
#include <unistd.h>

#include "common/base/bounds.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/token/jws.h"
#include "tools/cli/cli.h"

enum {
    MAX_LINE_BYTES = 16 * 1024
};

const char *cli_read_token(struct job *job)
{
    const char *text = NULL;
    struct bytes input;

    if (isatty(STDIN_FILENO))
        fputs("Paste the token, then press Enter and Ctrl-D.\n", stderr);
    if (bytes_read(job, STDIN_FILENO, MAX_FILE_BYTES, &input)) {
        if (!(text = file_clean_text(job, input)))
            job_fail(job, REASON_MALFORMED, "the input holds NUL bytes, as UTF-16 does; save it as UTF-8 text");
    } else if (errno == EFBIG) {
        jws_check_size(job, MAX_FILE_BYTES);
    } else {
        job_fail(job, REASON_UNAVAILABLE, "cannot read standard input: %s", text_errno(job, errno));
    }
    return text;
}

void cli_print(struct job *job, FILE *stream, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    const char *line = text_escape(job, job_vformat(job, format, args), "", MAX_LINE_BYTES);
    va_end(args);
    fprintf(stream, "%s\n", job->starved ? "out of memory" : line);
}

void cli_print_finding(struct job *job, const char *verdict, const struct finding *finding)
{
    const char *indent = "                ";

    cli_print(job, stdout, "%-5s %-9s %s", verdict, finding->step, finding->detail);
    if (finding->expected) {
        cli_print(job, stdout, "%sexpected: %s", indent, finding->expected);
        cli_print(job, stdout, "%sactual:   %s", indent, finding->actual);
    }
    if (finding->fix)
        cli_print(job, stdout, "%sfix:      %s", indent, finding->fix);
}

int cli_fail(struct job *job, int status)
{
    fflush(stdout);
    cli_print(job, stderr, "pam-k8s-oidc: %s", job_message(job));
    return status;
}

int cli_bad_usage(struct job *job, const struct command *command, const char *complaint)
{
    cli_print(job, stderr, "pam-k8s-oidc %s: %s", command->name, complaint);
    fprintf(stderr, "Usage: pam-k8s-oidc %s %s\nTry --help for more.\n", command->name, command->usage);
    return EXIT_CANNOT_TELL;
}
