/* Processes that answer with a frame: our programs, and forks of this process. */
#include "common/util/worker.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "common/util/text.h"

enum {
    READ_BYTES = 4096
};

bool worker_read_request(struct frame *out)
{
    struct buffer input = {0};
    char piece[READ_BYTES];

    while (!frame_decode(buffer_bytes(&input), out)) {
        ssize_t size = read(STDIN_FILENO, piece, sizeof(piece));

        if (size < 0 && errno == EINTR)
            continue;
        if (size <= 0 || input.size > MAX_FRAME_BYTES)
            return false;
        buffer_add(&input, piece, (size_t)size);
    }
    return true;
}

bool worker_fork(struct error *error, const char *name, int64_t deadline_ms, struct subprocess *out)
{
    int ends[2];

    *out = (struct subprocess){.deadline_ms = deadline_ms, .limit = MAX_FRAME_BYTES, .kind = SUBPROCESS_FORK};
    if (!subprocess_pipe(ends))
        return FAIL(error, REASON_UNAVAILABLE, "cannot make a pipe to %s: %s", name, strerror(errno));
    fflush(NULL); /* otherwise both processes would print what is in the buffers */

    pid_t pid = fork();
    if (pid < 0) {
        error_set(error, REASON_UNAVAILABLE, "cannot start %s: %s", name, strerror(errno));
        close(ends[0]);
        close(ends[1]);
        return false;
    }

    int own_end = pid == 0 ? 1 : 0;
    out->pid = pid;
    out->fd = ends[own_end];
    close(ends[1 - own_end]);
    return true;
}

void worker_reply(const struct subprocess *self, const struct frame *reply)
{
    if (!bytes_write(self->fd, frame_bytes(reply)))
        _exit(1);
    _exit(0);
}

bool worker_collect(struct error *error, const char *name, struct subprocess *worker, const struct frame *request,
                    struct frame *out)
{
    struct subprocess_failure outcome;
    struct bytes input = {0};

    if (request)
        input = frame_bytes(request);

    const char *failure = subprocess_collect(worker, input, &outcome);
    if (!failure) {
        const struct bytes copy = {.data = text_slice(worker->output, worker->size), .size = worker->size};

        if (!frame_decode(copy, out))
            failure = "ended without a complete reply";
    }
    /* After a failure, a late reply could be taken for the reply to the next request. */
    if (worker->is_persistent && !failure)
        subprocess_forget_output(worker);
    else
        subprocess_end(worker);
    if (failure)
        return FAIL(error, REASON_UNAVAILABLE, "%s %s", name, failure);
    return true;
}
