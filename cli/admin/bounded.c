/* Work that may hang, as a look-up in a directory can. It runs in other processes, which can be killed. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/admin/admin.h"
#include "common/nolibs/clock.h"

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
