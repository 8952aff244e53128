/*
 * Starts a process, gives it input, and collects its output by a deadline. This also runs inside the application,
 * which may have threads, ignore SIGCHLD or lack a standard input. So it uses no signal handler and never exits.
 */
#ifndef COMMON_NOLIBS_SUBPROCESS_H
#define COMMON_NOLIBS_SUBPROCESS_H

#include <stdint.h>
#include <sys/types.h>

#include "common/nolibs/ascii.h"

enum subprocess_kind {
    SUBPROCESS_OURS, /* a program of ours, which is judged by its output alone */
    SUBPROCESS_TOOL, /* someone else's program, whose exit status counts */
    SUBPROCESS_FORK, /* a fork of this process */
};

struct subprocess {
    /* Set by the caller. */
    int64_t deadline_ms;                /* on clock_steady_ms() */
    size_t limit;                       /* of its output */
    void (*watch)(struct subprocess *); /* if set, is called often, and may change the deadline */
    bool is_persistent;                 /* its input stays open, and its output is complete after one frame */

    enum subprocess_kind kind;
    pid_t pid;
    int fd;       /* our end of its output */
    char *output; /* ends in a NUL */
    size_t size, capacity;
};

/* pipe(), with ends that no program inherits. */
bool subprocess_pipe(int ends[2]);

/*
 * Starts a program of ours in a session of its own, so that the caller's terminal cannot stop it. Its standard input
 * and output are one socket, and it inherits no other file. Returns 0 or an errno value.
 */
int subprocess_start_isolated(struct subprocess *process, char *const *arguments, char *const *environment);

/* Starts a tool that prints something, looking in PATH for a name without "/". Returns 0 or an errno value. */
int subprocess_start_tool(struct subprocess *process, char *const *arguments, char *const *environment,
                          bool gets_stdin);

#define SUBPROCESS_TIMED_OUT "timed out"

struct subprocess_failure {
    bool has_timed_out;
    char text[80];
};

/* Returns NULL once all the output is there. Otherwise it returns `failure->text`, which says what the process did. */
const char *subprocess_collect(struct subprocess *process, struct bytes input, struct subprocess_failure *failure);

/* Wipes the output, to make way for a persistent process's next reply. */
void subprocess_forget_output(struct subprocess *process);

/* Ends the process if it still runs. A program of ours is killed with its process group. A tool gets SIGTERM. */
void subprocess_stop(struct subprocess *process);

/* The same, and wipes its output. */
void subprocess_end(struct subprocess *process);

/* For a program that subprocess_start_isolated() starts, before it opens anything. */
void subprocess_close_inherited(void);

#endif
