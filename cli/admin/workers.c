/* Work that runs side by side, in forks of this process. */
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/admin/admin.h"
#include "common/nolibs/clock.h"
#include "common/util/worker.h"

#define LOOK_UP_WORKER "the process for a look-up"
#define SOURCE_WORKER "the process for this source"

enum {
    MAX_LOOK_UP_WORKERS = 32,
    LOOK_UP_LIMIT_MS = 10 * 1000,
    MAX_SOURCE_WORKERS = 64,
    TAG_SUCCESS = 1, /* in the reply of a source's worker */
};

/* The results are not in the replies, because a worker that hangs sends no reply, and its earlier results count. */
struct look_up_progress {
    atomic_size_t taken;
    enum bounded_result results[];
};

struct source_worker {
    struct subprocess process;
    bool has_started;
    struct error error;
    int output, errors; /* files in memory: the worker never waits for a reader, and they outlive a killed worker */
};

void *cli_shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        out_of_memory();
    return memory;
}

/* Look-ups, which may hang */

static void take_items(const struct list *items, bounded_task *task, size_t first, struct look_up_progress *progress)
{
    for (;;) {
        size_t taken = atomic_fetch_add(&progress->taken, 1);

        if (taken >= items->count)
            return;

        size_t i = (first + taken) % items->count;
        bool is_true = task(items->at[i]);
        fflush(NULL);
        progress->results[i] = is_true ? BOUNDED_TRUE : BOUNDED_FALSE;
    }
}

/*
 * worker_collect() waits for a worker to exit, but a process in state D does not exit even on SIGKILL. So the worker's
 * id is hidden from worker_collect(), and the worker is ended here.
 */
static void collect_without_waiting_for_exit(struct subprocess *worker)
{
    const pid_t pid = worker->pid;
    const int fd = worker->fd;

    worker->pid = 0;
    worker_collect(IGNORE_ERROR, LOOK_UP_WORKER, worker, NULL, &(struct frame){0});
    close(fd);
    kill(pid, SIGKILL);
    waitpid(pid, NULL, WNOHANG);
}

const enum bounded_result *cli_run_bounded(const struct list *items, bounded_task *task)
{
    struct look_up_progress *progress =
        cli_shared_memory(sizeof(*progress) + items->count * sizeof(*progress->results));
    const int64_t deadline_ms = clock_steady_ms() + LOOK_UP_LIMIT_MS;
    /* Each run starts elsewhere, so that items that hang do not always keep the same others waiting. */
    const size_t first = (size_t)clock_steady_ms();
    struct subprocess workers[MAX_LOOK_UP_WORKERS];
    size_t count = 0;

    signal(SIGCHLD, SIG_DFL); /* so that a worker's id stays ours until it is reaped */
    while (count < MAX_LOOK_UP_WORKERS && count < items->count && atomic_load(&progress->taken) < items->count) {
        struct subprocess *worker = &workers[count];

        if (!worker_fork(IGNORE_ERROR, LOOK_UP_WORKER, deadline_ms, worker))
            break;
        if (worker->pid == 0) {
            take_items(items, task, first, progress);
            worker_reply(worker, &(struct frame){0});
        }
        count++;
    }
    for (size_t i = 0; i < count; i++)
        collect_without_waiting_for_exit(&workers[i]);
    return progress->results;
}

/* One worker for each source */

static bool run_task(const struct source_worker *self, const struct config *config, const struct source *source,
                     source_task *task)
{
    if (dup2(self->output, STDOUT_FILENO) < 0 || dup2(self->errors, STDERR_FILENO) < 0)
        return false;

    bool ok = task(config, source);
    if (fflush(stdout) != 0)
        return false;
    return ok;
}

static void start(struct source_worker *worker, const struct config *config, const struct source *source,
                  source_task *task)
{
    struct frame reply = {0};

    *worker = (struct source_worker){.output = memfd_create("output", MFD_CLOEXEC),
                                     .errors = memfd_create("errors", MFD_CLOEXEC)};
    if (worker->output < 0 || worker->errors < 0) {
        error_set(&worker->error, REASON_UNAVAILABLE, "cannot start " SOURCE_WORKER ": %s", strerror(errno));
        return;
    }
    /* There is no deadline, because each step of a task has its own timeout. */
    worker->has_started = worker_fork(&worker->error, SOURCE_WORKER, INT64_MAX, &worker->process);
    if (!worker->has_started || worker->process.pid != 0)
        return;
    frame_set_number(&reply, TAG_SUCCESS, run_task(worker, config, source, task));
    worker_reply(&worker->process, &reply);
}

static void copy_output(int fd, FILE *stream)
{
    struct bytes text;

    if (fd < 0)
        return;

    const struct block *mark = arena_mark();
    if (lseek(fd, 0, SEEK_SET) == 0 && bytes_read(fd, SIZE_MAX, &text))
        fwrite(text.data, 1, text.size, stream);
    arena_release(mark);
    fflush(stream);
    close(fd);
}

static bool finish(struct source_worker *worker, const struct source *source)
{
    struct frame reply = {0};
    bool has_replied = false;

    if (worker->has_started)
        has_replied = worker_collect(&worker->error, SOURCE_WORKER, &worker->process, NULL, &reply);
    copy_output(worker->output, stdout);
    copy_output(worker->errors, stderr);
    if (has_replied)
        return frame_number(&reply, TAG_SUCCESS) != 0;
    error_prefix(&worker->error, source->name);
    cli_fail(&worker->error, EXIT_NO);
    return false;
}

bool cli_each_source(const struct config *config, const struct list *sources, source_task *task)
{
    struct source_worker workers[MAX_SOURCE_WORKERS];
    bool ok = true;

    signal(SIGCHLD, SIG_DFL); /* so that a worker's id stays ours until it is reaped */
    for (size_t started = 0, finished = 0; finished < sources->count; finished++) {
        for (; started < sources->count && started < finished + MAX_SOURCE_WORKERS; started++)
            start(&workers[started % MAX_SOURCE_WORKERS], config, sources->at[started], task);
        ok &= finish(&workers[finished % MAX_SOURCE_WORKERS], sources->at[finished]);
    }
    return ok;
}
