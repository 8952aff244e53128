#include "common/helper/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/text.h"

enum {
    GRACE_MS = 200 /* for the helper to report its own time-out */
};

static int prepare(posix_spawn_file_actions_t *files, posix_spawnattr_t *attributes, int channel)
{
    /* A session of its own keeps the caller's terminal from stopping it, and lets us end its children with it. */
    const short flags = POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK;
    sigset_t all, none;

    sigfillset(&all);
    sigemptyset(&none);
    return posix_spawn_file_actions_adddup2(files, channel, STDIN_FILENO) ||
                   posix_spawn_file_actions_adddup2(files, STDIN_FILENO, STDOUT_FILENO) ||
                   posix_spawn_file_actions_addopen(files, STDERR_FILENO, "/dev/null", O_WRONLY, 0) ||
                   posix_spawn_file_actions_addclosefrom_np(files, STDERR_FILENO + 1) ||
                   posix_spawn_file_actions_addchdir_np(files, "/") || posix_spawnattr_setflags(attributes, flags) ||
                   posix_spawnattr_setsigdefault(attributes, &all) || posix_spawnattr_setsigmask(attributes, &none)
               ? ENOMEM
               : 0;
}

/* Returns an errno value. */
static int start(const char *path, const char *mode, int channel, pid_t *pid)
{
    char *const arguments[] = {(char *)path, (char *)mode, NULL}, *const environment[] = {NULL};
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    int error = posix_spawn_file_actions_init(&files);

    if (error)
        return error;
    if (!(error = posix_spawnattr_init(&attributes))) {
        if (!(error = prepare(&files, &attributes, channel)))
            error = posix_spawn(pid, path, &files, &attributes, arguments, environment);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&files);
    return error;
}

static void stop(pid_t pid)
{
    siginfo_t info;

    /* If the host has reaped the child, or ignores SIGCHLD, the id may be someone else's by now. */
    if (waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0)
        return;
    kill(-pid, SIGKILL);
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
}

/* Sends what the socket takes, and ends our half after the last byte. MSG_NOSIGNAL spares the host a SIGPIPE. */
static void send_some(int channel, struct bytes *left)
{
    ssize_t sent = send(channel, left->data, left->size, MSG_NOSIGNAL | MSG_DONTWAIT);

    if (sent >= 0)
        *left = (struct bytes){left->data + sent, left->size - (size_t)sent};
    else if (errno != EAGAIN && errno != EINTR)
        left->size = 0;
    if (left->size == 0)
        shutdown(channel, SHUT_WR);
}

static bool exchange(struct job *job, int channel, struct bytes request, struct buffer *reply)
{
    for (int64_t left; (left = job->deadline_ms + GRACE_MS - clock_steady_ms()) > 0;) {
        struct pollfd event = {.fd = channel, .events = POLLIN | (request.size ? POLLOUT : 0)};

        if (poll(&event, 1, (int)left) < 0 && errno != EINTR)
            return FAIL(job, REASON_UNAVAILABLE, "cannot wait for the helper: %s", text_errno(job, errno));
        if (event.revents & POLLOUT)
            send_some(channel, &request);
        if (!(event.revents & ~POLLOUT))
            continue;

        ssize_t got = buffer_read(job, reply, channel);
        if (got == 0 || (got < 0 && errno != EINTR))
            return true; /* frame_decode() judges what came */
        if (reply->size > MAX_REPLY_FRAME)
            return FAIL(job, REASON_UNAVAILABLE, "the helper's reply is too large");
        if (job->lease >= 0)
            futimens(job->lease, NULL);
    }
    return FAIL(job, REASON_UNAVAILABLE, "timed out waiting for the helper %s", job->helper);
}

static bool converse(struct job *job, const char *mode, struct bytes request, struct frame *reply)
{
    struct buffer output = {0};
    int ends[2];
    pid_t pid = -1;

    if (clock_steady_ms() >= job->deadline_ms)
        return FAIL(job, REASON_UNAVAILABLE, "timed out before the request could start");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return FAIL(job, REASON_UNAVAILABLE, "cannot make a pipe to the helper: %s", text_errno(job, errno));

    int error = start(job->helper, mode, ends[1], &pid);
    close(ends[1]);
    bool ok = !error && exchange(job, ends[0], request, &output);
    close(ends[0]);
    if (error) {
        job_fail(job, REASON_UNAVAILABLE, "cannot start the helper %s: %s", job->helper, text_errno(job, error));
        return ADVISE(job, "install it, or give its path with helper= or --helper");
    }
    stop(pid);

    /* The result comes from the pipe alone: a host that ignores SIGCHLD leaves no exit status to read. */
    if (ok && !frame_decode(job, buffer_bytes(&output), reply))
        return FAIL(job, REASON_UNAVAILABLE, "the helper %s ended without a complete reply", job->helper);
    return ok && (!reply->field[FRAME_OWN_ERROR].data ||
                  FAIL(job, REASON_UNAVAILABLE, "the helper failed: %s", reply->field[FRAME_OWN_ERROR].data));
}

bool helper_call(struct job *job, const char *mode, struct frame *request, struct frame *reply)
{
    struct bytes encoded;

    frame_set_number(job, request, FRAME_DEADLINE, job->deadline_ms);
    if (!frame_encode(job, request, &encoded) || !converse(job, mode, encoded, reply)) {
        job->local_fault = true;
        return false;
    }
    if (!reply->field[FRAME_ERROR].data)
        return true;

    job_fail(job, REASON_UNAVAILABLE, "%s", reply->field[FRAME_ERROR].data);
    /* Whoever stops their own sudo until its time is nearly up must not make the server look dead to everyone. */
    job->local_fault = reply->field[FRAME_WAITED].data && frame_number(reply, FRAME_WAITED) < job->timeout_ms / 4;
    return false;
}
