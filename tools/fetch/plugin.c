/* Runs an exec plugin until the deadline. What it writes to standard error is dropped: it could hold a credential. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/text.h"
#include "tools/fetch/fetch.h"

/* Returns an errno value. */
static int start(struct job *job, const struct frame *request, int output, pid_t *pid)
{
    struct list arguments = {0}, environment = {0};
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t all;

    if (!bytes_unpack(job, request->field[FRAME_ARGUMENTS], &arguments) || arguments.count == 0 ||
        !bytes_unpack(job, request->field[FRAME_ENVIRONMENT], &environment) || !list_add(job, &arguments, NULL) ||
        !list_add(job, &environment, NULL))
        return EINVAL;
    sigfillset(&all);
    if (posix_spawn_file_actions_init(&files) || posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO) ||
        posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0) ||
        posix_spawnattr_init(&attributes) || posix_spawnattr_setsigdefault(&attributes, &all) ||
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF))
        return ENOMEM;
    return posix_spawn(pid, arguments.at[0], &files, &attributes, (char **)arguments.at, (char **)environment.at);
}

/* Reads until the plugin has exited and its pipe is dry. A child that it left holding the pipe is not waited for. */
static bool collect(struct job *job, pid_t pid, int pipe, struct buffer *output, int *status)
{
    bool exited = false, open = true;

    for (int slice; (slice = fetch_slice_ms(job)) && output->size <= MAX_REPLY_BYTES; fetch_tick()) {
        struct pollfd event = {.fd = open ? pipe : -1, .events = POLLIN};

        if (poll(&event, 1, exited ? 0 : open ? slice : 1) > 0)
            open = buffer_read(job, output, pipe) > 0;
        else if (exited)
            return true;
        exited = exited || waitpid(pid, status, WNOHANG) == pid;
    }
    if (!exited) {
        kill(pid, SIGKILL);
        waitpid(pid, status, 0);
    }
    return false;
}

void fetch_plugin(struct job *job, const struct frame *request, struct frame *reply)
{
    struct buffer output = {0};
    int ends[2], status = 0, error;
    pid_t pid = -1;

    if (pipe2(ends, O_CLOEXEC) != 0) {
        fetch_report(job, reply, FRAME_OWN_ERROR, "it cannot make a pipe: %s", text_errno(job, errno));
        return;
    }
    error = start(job, request, ends[1], &pid);
    close(ends[1]);

    bool finished = !error && collect(job, pid, ends[0], &output, &status);
    if (error)
        fetch_report(job, reply, FRAME_ERROR, "cannot be started: %s", text_errno(job, error));
    else if (output.size > MAX_REPLY_BYTES)
        fetch_report(job, reply, FRAME_ERROR, "printed more than the limit of %d bytes", MAX_REPLY_BYTES);
    else if (!finished)
        fetch_report_timeout(job, reply);
    else if (WIFSIGNALED(status))
        fetch_report(job, reply, FRAME_ERROR, "was killed by signal %d", WTERMSIG(status));
    else if (WEXITSTATUS(status) != 0)
        fetch_report(job, reply, FRAME_ERROR, "failed with exit status %d", WEXITSTATUS(status));
    else
        reply->field[FRAME_BODY] = buffer_bytes(&output);
}
