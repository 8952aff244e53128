/*
 * Other processes, as /proc shows them. A pid can be reused at any moment. So a process is known by its pid and its
 * start time. It is checked and signalled through one open directory, which never leads to a later process.
 */
#ifndef HOST_SESSIONS_PROCESS_H
#define HOST_SESSIONS_PROCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define NO_AUDIT_SESSION INT64_C(4294967295)

struct process_id {
    int64_t pid;
    int64_t start; /* in clock ticks since boot */
};

struct process {
    struct process_id id;
    int64_t parent, audit_session;
    dev_t terminal; /* or 0 */
    char name[16];  /* which a process may choose for itself */
};

/* Each is false for a process that has ended, also if it is still a zombie. */
bool process_read_self(struct process *out);
bool process_read_parent(const struct process *child, struct process *out);
bool process_is_running(struct process_id id);
bool process_has_terminal(struct process_id id);

/* This process's audit session id. Every login asks, so it reads nothing else. */
int64_t process_own_audit_session(void);

bool process_is(const struct process *process, struct process_id id);

/* These go by the name alone. So they may only be used where a false name harms no one but the process itself. */
bool process_is_sudo(const struct process *process); /* or su */
bool process_is_mosh_server(const struct process *process);

/*
 * Whether this is the second sudo that use_pty starts on a new terminal. The first sudo copies the new terminal's
 * output to the user's terminal.
 */
bool process_leads_sudo_terminal(const struct process *process);

/* The path of its terminal. NULL if it has none, or if that is in a container's own /dev/pts. */
const char *process_terminal_path(const struct process *process);

/* Its real uid, or -1. */
int64_t process_uid(int64_t pid);

/*
 * Visits every process, and also those that start meanwhile. So one that forks and exits again and again is seen too.
 * False if some may have been missed.
 */
bool process_visit_all(void (*visit)(const struct process *process, void *context), void *context);

/* Does nothing if the pid is another process's by now. */
void process_signal(struct process_id id, int number);

/* False where hidepid keeps this process from seeing the others. They would all look ended. */
bool process_can_see_others(void);

/* Pids, start times and audit session ids mean something only where these two are the same. Each may be NULL. */
const char *process_boot_id(void);
const char *process_pid_namespace(void);

#endif
