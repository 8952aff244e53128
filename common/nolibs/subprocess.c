/* Starts a process, gives it input, and collects its output by a deadline. */
#include "common/nolibs/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/nolibs/clock.h"
#include "common/nolibs/frame.h"
#include "common/nolibs/portable.h"

enum {
    POLL_MS = 20,
    FIRST_CAPACITY = 4096,
};

/* From glibc 2.34, isolate() has closed the other files already. */
void subprocess_close_inherited(void)
{
#ifndef HAS_CLOSEFROM
    closefrom(STDERR_FILENO + 1);
#endif
}

/* An application may have threads. On Linux, a program that another thread starts can never inherit an end. */
#ifdef __linux__

bool subprocess_pipe(int ends[2])
{
    return pipe2(ends, O_CLOEXEC) == 0;
}

static bool make_socket_pair(int ends[2])
{
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
}

#else

static void set_close_on_exec(const int ends[2])
{
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
}

bool subprocess_pipe(int ends[2])
{
    if (pipe(ends) != 0)
        return false;
    set_close_on_exec(ends);
    return true;
}

static bool make_socket_pair(int ends[2])
{
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return false;
    set_close_on_exec(ends);
    return true;
}

#endif

static bool isolate(posix_spawn_file_actions_t *files, posix_spawnattr_t *attributes)
{
    sigset_t all, none;

    sigfillset(&all);
    sigemptyset(&none);
    if (posix_spawn_file_actions_adddup2(files, STDOUT_FILENO, STDIN_FILENO) != 0)
        return false;
    if (posix_spawn_file_actions_addopen(files, STDERR_FILENO, "/dev/null", O_WRONLY, 0) != 0)
        return false;
#ifdef HAS_CLOSEFROM
    if (posix_spawn_file_actions_addclosefrom_np(files, STDERR_FILENO + 1) != 0)
        return false;
#endif
    if (posix_spawn_file_actions_addchdir_np(files, "/") != 0)
        return false;
    if (posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK) != 0)
        return false;
    if (posix_spawnattr_setsigdefault(attributes, &all) != 0)
        return false;
    return posix_spawnattr_setsigmask(attributes, &none) == 0;
}

static bool prepare_spawn(enum subprocess_kind kind, int output, bool gets_stdin, posix_spawn_file_actions_t *files,
                          posix_spawnattr_t *attributes)
{
    if (posix_spawn_file_actions_adddup2(files, output, STDOUT_FILENO) != 0)
        return false;
    if (kind != SUBPROCESS_TOOL && !isolate(files, attributes))
        return false;
    if (gets_stdin)
        return true;
    return posix_spawn_file_actions_addopen(files, STDIN_FILENO, "/dev/null", O_RDONLY, 0) == 0;
}

/* ends[1] becomes the process's standard output. Returns 0 or an errno value. */
static int start(struct subprocess *process, char *const *arguments, char *const *environment, const int ends[2],
                 bool gets_stdin)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    int code = ENOMEM;

    /* Neither allocates, so neither can fail. */
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    if (prepare_spawn(process->kind, ends[1], gets_stdin, &files, &attributes))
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

    if (!make_socket_pair(ends))
        return errno;
    return start(process, arguments, environment, ends, true);
}

int subprocess_start_tool(struct subprocess *process, char *const *arguments, char *const *environment, bool gets_stdin)
{
    int ends[2];

    process->kind = SUBPROCESS_TOOL;
    if (!subprocess_pipe(ends))
        return errno;
    return start(process, arguments, environment, ends, gets_stdin);
}

void subprocess_forget_output(struct subprocess *process)
{
    if (process->output)
        explicit_bzero(process->output, process->size);
    process->size = 0;
}

static void free_output(struct subprocess *process)
{
    if (process->output)
        explicit_bzero(process->output, process->size);
    free(process->output);
}

/* realloc() is not used, because it would leave a copy of a credential behind. */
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
    free_output(process);
    process->output = larger;
    process->capacity = capacity;
    return true;
}

/* Sends what the socket takes. MSG_NOSIGNAL prevents a SIGPIPE. */
static void send_some(const struct subprocess *process, struct bytes *left)
{
    ssize_t sent = send(process->fd, left->data, left->size, MSG_NOSIGNAL | MSG_DONTWAIT);

    if (sent >= 0)
        *left = (struct bytes){.data = left->data + sent, .size = left->size - (size_t)sent};
    else if (errno != EAGAIN && errno != EINTR)
        left->size = 0;
    if (left->size == 0 && !process->is_persistent)
        shutdown(process->fd, SHUT_WR);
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

static PRINTF_LIKE(2, 3) const char *fail(struct subprocess_failure *failure, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(failure->text, sizeof(failure->text), format, args);
    va_end(args);
    return failure->text;
}

static const char *describe_exit(const siginfo_t *exit, struct subprocess_failure *failure)
{
    if (exit->si_code != CLD_EXITED)
        return fail(failure, "was killed by signal %d", exit->si_status);
    if (exit->si_status != 0)
        return fail(failure, "failed with exit status %d", exit->si_status);
    return NULL;
}

/* Polls once, then sends and receives what it can. Returns poll()'s result. Clears `*is_open` at the output's end. */
static int exchange_some(struct subprocess *process, struct bytes *input, bool may_wait, bool *is_open)
{
    struct pollfd event = {.fd = process->fd, .events = POLLIN};
    int wait_ms = POLL_MS;

    if (input->size)
        event.events |= POLLOUT;
    if (!*is_open) { /* only the exit of a tool is left to wait for */
        event.fd = -1;
        wait_ms = 1;
    }
    if (!may_wait)
        wait_ms = 0;

    int ready = poll(&event, 1, wait_ms);
    if (event.revents & POLLOUT)
        send_some(process, input);
    if (event.revents & ~POLLOUT)
        *is_open = receive_some(process);
    return ready;
}

static bool has_whole_frame(const struct subprocess *process)
{
    return frame_decode((struct bytes){.data = process->output, .size = process->size}, &(struct frame){0});
}

const char *subprocess_collect(struct subprocess *process, struct bytes input, struct subprocess_failure *failure)
{
    siginfo_t exit = {0};
    bool is_open = true;

    failure->has_timed_out = false;
    while (process->size <= process->limit) {
        if (process->watch)
            process->watch(process);
        if (!grow_output(process))
            return fail(failure, "printed more than there is memory for");

        /* Output that is waiting is read even after the deadline, because the delay may have been on our side. */
        bool is_late = clock_steady_ms() >= process->deadline_ms;
        int ready = exchange_some(process, &input, !is_late && !exit.si_pid, &is_open);

        if (process->is_persistent && has_whole_frame(process))
            return NULL;
        /* Our own processes are judged by output alone. An application that ignores SIGCHLD gets no exit status. */
        if (!is_open && process->kind != SUBPROCESS_TOOL)
            return NULL;
        /* Do not wait for the end of a tool's output. A browser that the tool started may keep the pipe open. */
        if (ready == 0 && exit.si_pid)
            return describe_exit(&exit, failure);
        if (ready <= 0 && is_late) {
            failure->has_timed_out = true;
            return fail(failure, SUBPROCESS_TIMED_OUT);
        }
        if (process->kind == SUBPROCESS_TOOL)
            peek(process->pid, &exit);
    }
    return fail(failure, "printed more than the limit of %zu bytes", process->limit);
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
    if (process->kind == SUBPROCESS_TOOL) {
        kill(pid, SIGTERM);
        waitpid(pid, NULL, WNOHANG);
        return;
    }
    kill(pid, SIGKILL);
    if (process->kind == SUBPROCESS_OURS)
        kill(-pid, SIGKILL);
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
}

void subprocess_end(struct subprocess *process)
{
    subprocess_stop(process);
    free_output(process);
    *process = (struct subprocess){0};
}
