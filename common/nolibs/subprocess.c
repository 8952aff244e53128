/* Starts a process, gives it input, and collects its output by a deadline. */
#include "common/nolibs/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/nolibs/clock.h"
#include "common/nolibs/portable.h"

enum {
    POLL_MS = 20,
    FIRST_CAPACITY = 4096,
};

/* Without glibc 2.34, our programs do this for themselves: see subprocess_close_inherited(). */
static bool close_other_files(posix_spawn_file_actions_t *files)
{
#ifdef HAS_CLOSEFROM
    return !posix_spawn_file_actions_addclosefrom_np(files, STDERR_FILENO + 1);
#else
    return files;
#endif
}

void subprocess_close_inherited(void)
{
#ifndef HAS_CLOSEFROM
    closefrom(STDERR_FILENO + 1);
#endif
}

/* An application may have threads, so on Linux no other program can inherit an end, even for a moment. */
static bool make_ends(bool is_socket, int ends[2])
{
#ifdef __linux__
    return (is_socket ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) : pipe2(ends, O_CLOEXEC)) == 0;
#else
    if ((is_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends)) != 0)
        return false;
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    return true;
#endif
}

static bool isolate(posix_spawn_file_actions_t *files, posix_spawnattr_t *attributes)
{
    sigset_t all, none;

    sigfillset(&all);
    sigemptyset(&none);
    return !posix_spawn_file_actions_adddup2(files, STDOUT_FILENO, STDIN_FILENO) &&
           !posix_spawn_file_actions_addopen(files, STDERR_FILENO, "/dev/null", O_WRONLY, 0) &&
           close_other_files(files) && !posix_spawn_file_actions_addchdir_np(files, "/") &&
           !posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK) &&
           !posix_spawnattr_setsigdefault(attributes, &all) && !posix_spawnattr_setsigmask(attributes, &none);
}

/* ends[1] becomes its standard output. */
static int start(struct subprocess *process, char *const *arguments, char *const *environment, const int ends[2],
                 bool gets_stdin)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    int code = ENOMEM;

    /* Neither allocates, so neither can fail. */
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    if (!posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO) &&
        (process->is_tool || isolate(&files, &attributes)) &&
        (gets_stdin || !posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0)))
        code = posix_spawnp(&process->pid, arguments[0], &files, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);

    close(ends[1]);
    process->fd = ends[0];
    if (code) {
        close(ends[0]);
        process->pid = 0;
    }
    return code;
}

int subprocess_start_isolated(struct subprocess *process, char *const *arguments, char *const *environment)
{
    int ends[2];

    if (!make_ends(true, ends))
        return errno;
    return start(process, arguments, environment, ends, true);
}

int subprocess_start_tool(struct subprocess *process, char *const *arguments, char *const *environment, bool gets_stdin)
{
    int ends[2];

    process->is_tool = true;
    if (!make_ends(false, ends))
        return errno;
    return start(process, arguments, environment, ends, gets_stdin);
}

static void wipe_output(struct subprocess *process)
{
    if (process->output)
        explicit_bzero(process->output, process->size);
    free(process->output);
}

/* Not by realloc(), which would leave a copy of a credential behind. */
static bool grow_output(struct subprocess *process)
{
    if (process->capacity - process->size > 1)
        return true;

    size_t capacity = process->capacity ? 2 * process->capacity : FIRST_CAPACITY;
    char *larger = calloc(1, capacity);
    if (!larger)
        return false;
    if (process->output)
        memcpy(larger, process->output, process->size);
    wipe_output(process);
    process->output = larger;
    process->capacity = capacity;
    return true;
}

/* Sends what the socket takes, and closes our half after the last byte. MSG_NOSIGNAL prevents a SIGPIPE. */
static void send_some(int fd, struct bytes *left)
{
    ssize_t sent = send(fd, left->data, left->size, MSG_NOSIGNAL | MSG_DONTWAIT);

    if (sent >= 0)
        *left = (struct bytes){.data = left->data + sent, .size = left->size - (size_t)sent};
    else if (errno != EAGAIN && errno != EINTR)
        left->size = 0;
    if (left->size == 0)
        shutdown(fd, SHUT_WR);
}

/* False at the end of the output. */
static bool receive_some(struct subprocess *process)
{
    ssize_t got = read(process->fd, process->output + process->size, process->capacity - process->size - 1);

    if (got > 0)
        process->size += (size_t)got;
    return got > 0 || (got < 0 && errno == EINTR);
}

/* Leaves the process unreaped, so that its id stays ours. False if someone else has reaped it. */
static bool peek(pid_t pid, siginfo_t *exit)
{
    *exit = (siginfo_t){0};
    return waitid(P_PID, (id_t)pid, exit, WEXITED | WNOHANG | WNOWAIT) == 0;
}

static const char *describe_exit(const siginfo_t *exit, struct subprocess_failure *buffer)
{
    if (exit->si_code == CLD_EXITED && exit->si_status == 0)
        return NULL;
    snprintf(buffer->text, sizeof(buffer->text), "%s %d",
             exit->si_code == CLD_EXITED ? "failed with exit status" : "was killed by signal", exit->si_status);
    return buffer->text;
}

const char *subprocess_collect(struct subprocess *process, struct bytes input, struct subprocess_failure *buffer)
{
    siginfo_t exit = {0};

    for (bool open = true; process->size <= process->limit;) {
        struct pollfd event = {
            .fd = open ? process->fd : -1, .events = POLLIN | (input.size ? POLLOUT : 0), .revents = 0};

        if (process->watch)
            process->watch(process);
        if (!grow_output(process))
            return "printed more than there is memory for";

        /* What is there already is read even after the deadline: it may be this process that was held up. */
        bool late = clock_steady_ms() >= process->deadline_ms;
        int ready = poll(&event, 1, late || exit.si_pid ? 0 : open ? POLL_MS : 1);
        if (event.revents & POLLOUT)
            send_some(process->fd, &input);
        if (event.revents & ~POLLOUT)
            open = receive_some(process);

        /* Our own programs are judged by their output alone: an application that ignores SIGCHLD gets no status. */
        if (!open && !process->is_tool)
            return NULL;
        /* A tool's pipe may stay open for hours in a browser that it has started. */
        if (ready == 0 && exit.si_pid)
            return describe_exit(&exit, buffer);
        if (ready <= 0 && late)
            return SUBPROCESS_TIMED_OUT;
        if (process->is_tool)
            peek(process->pid, &exit);
    }
    snprintf(buffer->text, sizeof(buffer->text), "printed more than the limit of %zu bytes", process->limit);
    return buffer->text;
}

void subprocess_stop(struct subprocess *process)
{
    pid_t pid = process->pid;
    siginfo_t exit;

    if (pid <= 0)
        return;
    process->pid = 0;
    close(process->fd);
    /* If the application has reaped the process, the id may be someone else's by now. */
    if (!peek(pid, &exit))
        return;
    kill(pid, process->is_tool ? SIGTERM : SIGKILL);
    if (!process->is_tool)
        kill(-pid, SIGKILL);
    while (waitpid(pid, NULL, process->is_tool ? WNOHANG : 0) < 0 && errno == EINTR)
        continue;
}

void subprocess_end(struct subprocess *process)
{
    subprocess_stop(process);
    wipe_output(process);
    *process = (struct subprocess){0};
}
