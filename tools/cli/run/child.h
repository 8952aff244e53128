/* The processes that `run` starts: the command, and the tools that print tokens. */
#ifndef TOOLS_CLI_RUN_CHILD_H
#define TOOLS_CLI_RUN_CHILD_H

#include "common/base/bytes.h"

/* Starts the command, and from then on passes signals to it. Returns 0, or the status that a shell would. */
int child_start(struct job *job, char **words);

/* Returns true once `fd` is readable, and false once the command has ended. */
bool child_wait(int fd);

/* Ends an ssh. If that is the command itself, it counts as having failed with ssh's usual status. */
void child_stop_ssh(pid_t ssh);

/* The ended command's exit status. If a signal ended it, the same signal ends this process. */
int child_status(void);

struct tool {
    const char *what; /* for messages */
    struct list arguments, environment;
    bool interactive; /* gets standard input, which is otherwise the command's alone */
};

/* Runs a tool and takes its output. It may wait for a person, so it has as long as the command lives. */
bool child_capture(struct job *job, struct tool tool, struct bytes *out);

#endif
