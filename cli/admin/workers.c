/* Work that runs side by side, in processes that can be killed if they hang. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/admin/admin.h"
#include "common/nolibs/clock.h"
#include "common/util/text.h"

/* Work that may hang, as a look-up in a directory can. It runs in other processes, which can be killed. */

enum {
    MAX_WORKERS = 32,
    LIMIT_MS = 10 * 1000,
};

/* In memory that the workers share. */
struct progress {
    atomic_size_t taken;
    enum bounded_result results[];
};

static _Noreturn void work(const struct list *items, bounded_task *task, size_t first, struct progress *progress)
{
    for (size_t taken; (taken = atomic_fetch_add(&progress->taken, 1)) < items->count;) {
        size_t i = (first + taken) % items->count;
        bool is_true = task(items->at[i]);

        fflush(NULL);
        progress->results[i] = is_true ? BOUNDED_TRUE : BOUNDED_FALSE;
    }
    _exit(0);
}

const enum bounded_result *cli_run_bounded(const struct list *items, bounded_task *task)
{
    struct progress *progress = mmap(NULL, sizeof(*progress) + items->count * sizeof(*progress->results),
                                     PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    /* Each run starts elsewhere, so that items that hang do not always keep the same others waiting. */
    const size_t first = (size_t)clock_steady_ms();
    pid_t workers[MAX_WORKERS];
    size_t count = 0;
    int ends[2];

    if (progress == MAP_FAILED || pipe2(ends, O_CLOEXEC) != 0)
        out_of_memory();
    signal(SIGCHLD, SIG_DFL); /* so that a worker's id stays ours until it is reaped */
    fflush(NULL);
    while (count < MAX_WORKERS && atomic_load(&progress->taken) < items->count && count < items->count) {
        workers[count] = fork();
        if (workers[count] == 0)
            work(items, task, first, progress);
        if (workers[count] < 0)
            break;
        count++;
    }

    /* The pipe ends when the last worker does. */
    close(ends[1]);
    poll(&(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, LIMIT_MS);
    close(ends[0]);
    for (size_t i = 0; i < count; i++) {
        kill(workers[i], SIGKILL);
        waitpid(workers[i], NULL, WNOHANG);
    }
    return progress->results;
}

/* Works on several sources at once. */

enum {
    MAX_SOURCE_WORKERS = 64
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
    struct worker workers[MAX_SOURCE_WORKERS];
    bool ok = true;

    signal(SIGCHLD, SIG_DFL); /* if it is ignored, no exit status is kept */
    for (size_t started = 0, finished = 0; finished < sources->count; finished++) {
        for (; started < sources->count && started < finished + MAX_SOURCE_WORKERS; started++)
            workers[started % MAX_SOURCE_WORKERS] = start(config, sources->at[started], task);
        ok &= finish(sources->at[finished], &workers[finished % MAX_SOURCE_WORKERS]);
    }
    return ok;
}
