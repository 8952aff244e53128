/* The processes that `run` starts: the command, and the tools that print tokens. */
#ifndef CLI_TOKENS_CHILD_H
#define CLI_TOKENS_CHILD_H

#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/util/bytes.h"
#include "common/util/error.h"

/* Holds back all signals, and returns the mask to restore. */
sigset_t signals_block_all(void);
void signals_restore(const sigset_t *mask);

/* Starts the command, and from then on passes signals to it. Returns 0, or 126 or 127 as a shell does. */
int child_start(struct error *error, char **arguments, char **environment);

/* The command's process id. */
pid_t child_pid(void);

/* Returns true once there is an event, and false once the command has ended. It fills in events[0] for itself. */
bool child_wait(struct pollfd *events, size_t count);

/* Ends an ssh. If that is the command itself, it counts as having failed with ssh's usual status. */
void child_stop_ssh(pid_t ssh);

/* The ended command's exit status. If a signal ended it, the same signal ends this process. */
int child_status(void);

struct tool {
    const char *what; /* for messages */
    int64_t limit_ms; /* 0 for none */
    struct list arguments, environment;
    bool interactive; /* gets standard input, which is otherwise the command's alone */
};

enum capture_result {
    CAPTURE_DID_NOT_START,
    CAPTURE_FAILED,
    CAPTURE_SUCCEEDED,
};

/* For a worker: signals no longer go to the command. */
void child_forget_command(void);

/* Whether a tool was ended before it had finished. */
bool child_tool_was_ended(void);

/* Runs a tool and takes its output. */
enum capture_result child_capture(struct error *error, struct tool tool, struct bytes *out);

#endif
