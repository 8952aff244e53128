/* Works on several sources at once. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/admin/admin.h"
#include "common/util/text.h"

enum {
    MAX_WORKERS = 64
};

struct worker {
    pid_t pid;
    int code;           /* why it could not start, or 0 */
    int output, errors; /* files in memory, so that it never waits for a reader */
};

static struct worker start(const struct config *config, const struct source *source, source_task *task)
{
    struct worker worker = {.output = memfd_create("output", MFD_CLOEXEC),
                            .errors = memfd_create("errors", MFD_CLOEXEC)};

    fflush(NULL);
    worker.pid = worker.output < 0 || worker.errors < 0 ? -1 : fork();
    worker.code = worker.pid < 0 ? errno : 0;
    if (worker.pid != 0)
        return worker;

    bool ok =
        dup2(worker.output, STDOUT_FILENO) >= 0 && dup2(worker.errors, STDERR_FILENO) >= 0 && task(config, source);
    exit(ok && fflush(stdout) == 0 ? EXIT_YES : EXIT_NO);
}

static void copy_output(int fd, FILE *stream)
{
    struct bytes text;

    if (fd < 0)
        return;
    if (lseek(fd, 0, SEEK_SET) == 0 && bytes_read(fd, SIZE_MAX, &text))
        fwrite(text.data, 1, text.size, stream);
    fflush(stream);
    close(fd);
}

static bool finish(const struct source *source, const struct worker *worker)
{
    int status = 0;
    bool exited = !worker->code && waitpid(worker->pid, &status, 0) == worker->pid && WIFEXITED(status);

    copy_output(worker->output, stdout);
    copy_output(worker->errors, stderr);
    if (!exited)
        cli_print(stderr, "pam-k8s-oidc: %s: the process for this source failed: %s", source->name,
                  worker->code ? strerror(worker->code) : "it was killed");
    return exited && WEXITSTATUS(status) == EXIT_YES;
}

bool cli_each_source(const struct config *config, const struct list *sources, source_task *task)
{
    struct worker workers[MAX_WORKERS];
    bool ok = true;

    signal(SIGCHLD, SIG_DFL); /* if it is ignored, no exit status is kept */
    for (size_t started = 0, finished = 0; finished < sources->count; finished++) {
        for (; started < sources->count && started < finished + MAX_WORKERS; started++)
            workers[started % MAX_WORKERS] = start(config, sources->at[started], task);
        ok &= finish(sources->at[finished], &workers[finished % MAX_WORKERS]);
    }
    return ok;
}
