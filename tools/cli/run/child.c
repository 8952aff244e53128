#include "tools/cli/run/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/bounds.h"
#include "common/base/text.h"

enum {
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL = 128,
    STATUS_SSH_FAILED = 255,
    TOOL_POLL_MS = 20,
};

static const int passed_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};

static volatile sig_atomic_t command; /* its process id while it runs, else 0 */
static int command_status;
static bool command_was_stopped;

/* A terminal's keys have signalled the command already. A hang-up may go to a session's leader alone. */
static void pass_on(int number, siginfo_t *info, void *context)
{
    int error = errno;

    (void)context;
    if (command && (info->si_code != SI_KERNEL || (number != SIGINT && number != SIGQUIT)))
        kill(command, number);
    errno = error;
}

static void do_nothing(int number)
{
    (void)number;
}

/* Unless it is ignored, as under nohup: the command inherits that, while exec resets a handler. */
static void handle(int number, struct sigaction action)
{
    struct sigaction before;

    action.sa_flags |= SA_RESTART;
    if (sigaction(number, NULL, &before) == 0 && (before.sa_handler != SIG_IGN || number == SIGCHLD))
        sigaction(number, &action, NULL);
}

/* Returns an errno value. */
static int spawn(pid_t *pid, char **words, char **environment, const posix_spawn_file_actions_t *files,
                 const sigset_t *mask)
{
    posix_spawnattr_t attributes;
    int error = posix_spawnattr_init(&attributes);

    if (error)
        return error;
    handle(SIGCHLD, (struct sigaction){.sa_handler = do_nothing});
    if (mask) {
        posix_spawnattr_setsigmask(&attributes, mask);
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    }
    error = posix_spawnp(pid, words[0], files, &attributes, words, environment);
    posix_spawnattr_destroy(&attributes);
    return error;
}

/* Returns the mask that was in force. */
static sigset_t block_signals(void)
{
    sigset_t all, before;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    return before;
}

int child_start(struct job *job, char **words)
{
    sigset_t mask = block_signals();
    pid_t pid = 0;

    handle(SIGPIPE, (struct sigaction){.sa_handler = do_nothing});
    for (size_t i = 0; i < COUNT(passed_signals); i++)
        handle(passed_signals[i], (struct sigaction){.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO});

    int error = spawn(&pid, words, environ, NULL, &mask);
    command = error ? 0 : pid;
    sigdelset(&mask, SIGCHLD);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    if (!error)
        return 0;
    job_fail(job, REASON_UNAVAILABLE, "cannot run %.60s: %s", words[0], text_errno(job, error));
    return error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}

/* Takes any child, as a container's first process inherits orphans. Returns whether the command stopped. */
static bool reap(void)
{
    bool suspended = false;
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (pid == command && WIFSTOPPED(status)) {
            suspended = WSTOPSIG(status) == SIGTSTP;
        } else if (pid == command) {
            command = 0;
            command_status = status;
        }
    }
    return suspended && command;
}

bool child_wait(int fd)
{
    struct pollfd event = {.fd = fd, .events = POLLIN};

    while (command && !event.revents) {
        sigset_t mask = block_signals();
        bool suspended = reap();

        if (command && !suspended)
            ppoll(&event, 1, NULL, &mask);
        sigprocmask(SIG_SETMASK, &mask, NULL);
        if (suspended) { /* by itself, as on ssh's ~^Z; the user's shell sees only this process */
            raise(SIGTSTP);
            kill(command, SIGCONT);
        }
    }
    return command != 0;
}

void child_stop_ssh(pid_t ssh)
{
    if (kill(ssh, SIGTERM) == 0 && ssh == command)
        command_was_stopped = true;
}

int child_status(void)
{
    if (WIFEXITED(command_status))
        return WEXITSTATUS(command_status);
    if (command_was_stopped)
        return STATUS_SSH_FAILED;
    signal(WTERMSIG(command_status), SIG_DFL);
    raise(WTERMSIG(command_status));
    return STATUS_SIGNAL + WTERMSIG(command_status); /* a container's first process survives that */
}

static bool command_has_ended(void)
{
    siginfo_t info = {0};

    return command && waitid(P_PID, (id_t)command, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid;
}

/* Returns an errno value. */
static int start_tool(struct job *job, struct tool *tool, int output, pid_t *pid)
{
    posix_spawn_file_actions_t files;
    int error = ENOMEM;

    if (!list_add(job, &tool->arguments, NULL) || !list_add(job, &tool->environment, NULL) || job->starved ||
        posix_spawn_file_actions_init(&files) != 0)
        return error;
    if (posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO) == 0 &&
        (tool->interactive || posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0) == 0))
        error = spawn(pid, (char **)tool->arguments.at, (char **)tool->environment.at, &files, NULL);
    posix_spawn_file_actions_destroy(&files);
    return error;
}

/* Does not wait for the pipe to close: a browser that the tool has opened may hold it for hours. */
static bool collect(struct job *job, pid_t pid, int pipe, struct buffer *output, int *status)
{
    bool exited = false;

    while (output->size <= MAX_REPLY_BYTES && !command_has_ended()) {
        struct pollfd event = {.fd = pipe, .events = POLLIN};
        int ready = poll(&event, 1, exited ? 0 : TOOL_POLL_MS);

        if (exited && ready == 0)
            return true;
        if (ready > 0 && buffer_read(job, output, pipe) <= 0)
            pipe = -1;
        exited = exited || waitpid(pid, status, WNOHANG) == pid;
    }
    if (!exited)
        kill(pid, SIGTERM);
    return false;
}

bool child_capture(struct job *job, struct tool tool, struct bytes *out)
{
    struct buffer output = {0};
    int ends[2], status = 0;
    pid_t pid = 0;

    if (pipe2(ends, O_CLOEXEC) != 0)
        return FAIL(job, REASON_UNAVAILABLE, "cannot make a pipe: %s", text_errno(job, errno));

    int error = start_tool(job, &tool, ends[1], &pid);
    close(ends[1]);
    bool finished = !error && collect(job, pid, ends[0], &output, &status);
    close(ends[0]);

    *out = buffer_bytes(&output);
    if (error)
        return FAIL(job, REASON_CONFIG, "cannot start %s: %s", tool.what, text_errno(job, error));
    if (output.size > MAX_REPLY_BYTES)
        return FAIL(job, REASON_UNAVAILABLE, "%s printed more than the limit of %d bytes", tool.what, MAX_REPLY_BYTES);
    if (!finished)
        return FAIL(job, REASON_UNAVAILABLE, "the command ended while %s was still running", tool.what);
    if (WIFSIGNALED(status))
        return FAIL(job, REASON_UNAVAILABLE, "%s was killed by signal %d", tool.what, WTERMSIG(status));
    if (WEXITSTATUS(status) != 0)
        return FAIL(job, REASON_UNAVAILABLE, "%s failed with exit status %d", tool.what, WEXITSTATUS(status));
    return !job->starved;
}
