/* What is known about the process that shows a prompt. */
#ifndef CLI_ASKPASS_PROCESS_H
#define CLI_ASKPASS_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

/* All but `id` is zero without /proc, as on macOS, or if that hides the process, as hidepid does with sudo. */
struct process {
    pid_t id;
    unsigned long long started; /* tells it from a later process with the same id */
    char name[16];
    pid_t parent;
};

struct process process_find(pid_t id);

bool process_is_alive(const struct process *process);

/* For a process that has shown one of ssh's prompts: whether it is ssh itself, and not a script in between. */
bool process_is_ssh(const struct process *process);

enum ssh_depth {
    SSH_DEPTH_UNKNOWN, /* /proc is missing or hides a process, or a parent has ended */
    SSH_INNER,         /* another ssh started it, as for ProxyJump */
    SSH_OUTERMOST,
};

/* For a process that has shown one of ssh's prompts. It looks from there up to the process `command`. */
enum ssh_depth process_ssh_depth(pid_t id, pid_t command);

#endif
