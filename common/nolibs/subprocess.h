/*
 * Starts a process, gives it input, and collects its output by a deadline. This also runs inside the application,
 * which may have threads, ignore SIGCHLD or lack a standard input. So it uses no signal handler and never exits.
 */
#ifndef COMMON_NOLIBS_SUBPROCESS_H
#define COMMON_NOLIBS_SUBPROCESS_H

#include <stdint.h>
#include <sys/types.h>

#include "common/nolibs/ascii.h"

struct subprocess {
    /* Set by the caller. */
    int64_t deadline_ms;                /* on clock_steady_ms() */
    size_t limit;                       /* of its output */
    void (*watch)(struct subprocess *); /* if set, is called often, and may change the deadline */

    pid_t pid;
    int fd;       /* our end of its output */
    bool is_tool; /* another's program, whose exit status counts */
    char *output; /* ends in a NUL */
    size_t size, capacity;
};

/*
 * Starts a program of ours in a session of its own, so that the caller's terminal cannot stop it. Its standard input
 * and output are one socket, and it inherits no other file. Returns 0 or an errno value.
 */
int subprocess_start_isolated(struct subprocess *process, char *const *arguments, char *const *environment);

/* Starts a tool that prints something, looking in PATH for a name without "/". Returns 0 or an errno value. */
int subprocess_start_tool(struct subprocess *process, char *const *arguments, char *const *environment,
                          bool gets_stdin);

/* Returns NULL once all the output is there. Otherwise it returns what the process did, such as "timed out". */
#define SUBPROCESS_TIMED_OUT "timed out"
struct subprocess_failure {
    char text[80];
};
const char *subprocess_collect(struct subprocess *process, struct bytes input, struct subprocess_failure *buffer);

/* Ends the process if it still runs. A program of ours is killed with all its children. */
void subprocess_stop(struct subprocess *process);

/* The same, and wipes its output. */
void subprocess_end(struct subprocess *process);

/* For a program that subprocess_start_isolated() starts, before it opens anything. */
void subprocess_close_inherited(void);

#endif
