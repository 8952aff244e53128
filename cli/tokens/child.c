/* The processes that `run` starts: the command, and the tools that print tokens. */
#include "cli/tokens/child.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/nolibs/bounds.h"
#include "common/nolibs/clock.h"
#include "common/nolibs/subprocess.h"
#include "common/util/text.h"

enum {
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL = 128,
    STATUS_SSH_FAILED = 255,
};

static const int passed_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};

static volatile sig_atomic_t command; /* its process id while it runs, else 0 */
static int command_status;
static bool command_was_stopped;
static int child_events[2] = {-1, -1}; /* a pipe that gets a byte for each SIGCHLD */
static volatile sig_atomic_t must_end_tool;
static bool is_fork, tool_was_ended;

/* Ctrl-C and Ctrl-\ reach the command from the terminal already. SIGHUP may reach only us, so it is forwarded. */
static void forward_signal(int number, siginfo_t *info, void *context)
{
    int error = errno;

    (void)context;
    if (command && (info->si_code == SI_USER || info->si_pid != 0 || (number != SIGINT && number != SIGQUIT)))
        kill(command, number);
    errno = error;
}

static void note_child(int number)
{
    int error = errno;

    (void)number;
    (void)!write(child_events[1], "", 1);
    errno = error;
}

static void note_ending(int number)
{
    (void)number;
    must_end_tool = true;
}

static void do_nothing(int number)
{
    (void)number;
}

/* Sets a handler. A signal that is ignored, as under nohup, stays ignored, so that the command inherits that. */
static void handle(int number, struct sigaction action)
{
    struct sigaction before;

    action.sa_flags |= SA_RESTART;
    if (sigaction(number, NULL, &before) == 0 && (before.sa_handler != SIG_IGN || number == SIGCHLD))
        sigaction(number, &action, NULL);
}

/* Returns an errno value. */
static int spawn(pid_t *pid, char **arguments, char **environment, const sigset_t *mask)
{
    posix_spawnattr_t attributes;

    if (posix_spawnattr_init(&attributes) != 0)
        out_of_memory();
    posix_spawnattr_setsigmask(&attributes, mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    int code = posix_spawnp(pid, arguments[0], NULL, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    return code;
}

sigset_t signals_block_all(void)
{
    sigset_t all, before;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    return before;
}

void signals_restore(const sigset_t *mask)
{
    sigprocmask(SIG_SETMASK, mask, NULL);
}

int child_start(struct error *error, char **arguments, char **environment)
{
    if (!subprocess_pipe(child_events)) {
        error_set(error, REASON_UNAVAILABLE, "cannot make a pipe: %s", strerror(errno));
        return STATUS_CANNOT_RUN;
    }
    for (size_t i = 0; i < COUNT(child_events); i++)
        fcntl(child_events[i], F_SETFL, O_NONBLOCK);

    sigset_t mask = signals_block_all();
    pid_t pid = 0;

    handle(SIGCHLD, (struct sigaction){.sa_handler = note_child});
    handle(SIGPIPE, (struct sigaction){.sa_handler = do_nothing});
    for (size_t i = 0; i < COUNT(passed_signals); i++)
        handle(passed_signals[i], (struct sigaction){.sa_sigaction = forward_signal, .sa_flags = SA_SIGINFO});

    int code = spawn(&pid, arguments, environment, &mask);
    if (!code)
        command = pid;
    sigdelset(&mask, SIGCHLD);
    signals_restore(&mask);
    if (!code)
        return 0;
    error_set(error, REASON_UNAVAILABLE, "cannot run %.60s: %s", arguments[0], strerror(code));
    return code == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}

/* Reaps every child, because a container's first process inherits orphans. Returns whether the command is suspended. */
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

bool child_wait(struct pollfd *events, size_t count)
{
    char notes[256];

    events[0] = (struct pollfd){.fd = child_events[0], .events = POLLIN};
    while (command) {
        int ready = poll(events, (nfds_t)count, -1);

        if (ready > 0 && !events[0].revents)
            return true;
        (void)!read(child_events[0], notes, sizeof(notes));

        sigset_t mask = signals_block_all(); /* so that no signal is passed to an id that has been given up */
        bool suspended = reap();
        signals_restore(&mask);
        if (suspended) { /* as by ssh's ~^Z. We stop too, because the user's shell sees only this process. */
            raise(SIGTSTP);
            kill(command, SIGCONT);
        }
    }
    return false;
}

pid_t child_pid(void)
{
    return command;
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

void child_forget_command(void)
{
    command = 0;
    is_fork = true;
    for (size_t i = 0; i < COUNT(passed_signals); i++)
        handle(passed_signals[i], (struct sigaction){.sa_handler = SIG_DFL});
}

/* From now on, a signal ends only the tool. */
static void defer_ending(void)
{
    for (size_t i = 0; i < COUNT(passed_signals); i++)
        handle(passed_signals[i], (struct sigaction){.sa_handler = note_ending});
}

bool child_tool_was_ended(void)
{
    return tool_was_ended;
}

static void end_if_told(struct subprocess *tool)
{
    if (must_end_tool)
        tool->deadline_ms = 0;
}

enum capture_result child_capture(struct error *error, struct tool tool, struct bytes *out)
{
    struct subprocess process = {.deadline_ms = INT64_MAX, .limit = MAX_REPLY_BYTES, .watch = end_if_told};
    struct subprocess_failure outcome;

    if (tool.limit_ms)
        process.deadline_ms = clock_steady_ms() + tool.limit_ms;
    if (is_fork)
        defer_ending();
    list_add(&tool.arguments, NULL);
    list_add(&tool.environment, NULL);
    handle(SIGCHLD, (struct sigaction){.sa_handler = do_nothing}); /* if it is ignored, no exit status is kept */

    int code =
        subprocess_start_tool(&process, (char **)tool.arguments.at, (char **)tool.environment.at, tool.interactive);
    if (code) {
        error_set(error, REASON_CONFIG, "cannot start %s: %s", tool.what, strerror(code));
        return CAPTURE_DID_NOT_START;
    }

    const char *failure = subprocess_collect(&process, (struct bytes){0}, &outcome);
    tool_was_ended = outcome.has_timed_out;
    if (tool_was_ended && must_end_tool)
        error_set(error, REASON_UNAVAILABLE, "%s was interrupted", tool.what);
    else if (tool_was_ended)
        error_set(error, REASON_UNAVAILABLE, "%s timed out after %" PRId64 " s", tool.what, tool.limit_ms / 1000);
    else if (failure)
        error_set(error, REASON_UNAVAILABLE, "%s %s", tool.what, failure);
    else
        *out = (struct bytes){.data = text_slice(process.output, process.size), .size = process.size};
    subprocess_end(&process);
    return failure ? CAPTURE_FAILED : CAPTURE_SUCCEEDED;
}
