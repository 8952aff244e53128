/* What is known about the process that shows a prompt. */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/askpass/askpass.h"
#include "common/util/file.h"
#include "common/util/text.h"

/* Among the fields of /proc/ID/stat that follow the program's name. */
enum {
    STAT_PARENT = 1,
    STAT_STARTED = 19,
};

struct process process_find(pid_t id)
{
    const char *line = file_read_text(IGNORE_ERROR, file_open_any, xformat("/proc/%d/stat", id));
    const char *name = line ? strchr(line, '(') : NULL, *after_name = name ? strrchr(name, ')') : NULL;
    const struct list fields = text_split(after_name ? after_name + 1 : "", " ");
    struct process process = {.id = id};

    if (!after_name || fields.count <= STAT_STARTED)
        return process;
    process.parent = (pid_t)strtol(fields.at[STAT_PARENT], NULL, 10);
    process.started = strtoull(fields.at[STAT_STARTED], NULL, 10);
    snprintf(process.name, sizeof(process.name), "%.*s", (int)(after_name - name - 1), name + 1);
    return process;
}

bool process_is_alive(const struct process *process)
{
    return (kill(process->id, 0) == 0 || errno == EPERM) && process_find(process->id).started == process->started;
}

bool process_is_ssh(const struct process *process)
{
    const struct process now = process_find(process->id);

    return process->id > 1 && now.started == process->started && (!*now.name || text_is(now.name, "ssh"));
}

/* In a PID namespace without a /proc of its own, the ids there are those of other processes. */
static bool proc_is_ours(void)
{
    char id[32] = "";

    return readlink("/proc/self", id, sizeof(id) - 1) > 0 && strtol(id, NULL, 10) == getpid();
}

/* It goes by the program's file, so that slogin and hpnssh count, and a script with the name ssh does not. */
static bool runs_ssh_client(const struct process *process)
{
    char *path = xalloc(PATH_MAX);

    if (readlink(xformat("/proc/%d/exe", process->id), path, PATH_MAX - 1) <= 0)
        return text_is(process->name, "ssh");
    if (text_ends(path, "/autossh"))
        return false;
    return text_ends(path, "ssh") || text_ends(path, "ssh (deleted)");
}

/* A ProxyCommand may put shells between the two. */
enum ssh_depth process_ssh_depth(pid_t id, pid_t command)
{
    int count = 0;

    if (!proc_is_ours())
        return SSH_DEPTH_UNKNOWN;
    for (struct process at = process_find(id); *at.name; at = process_find(at.parent)) {
        if (runs_ssh_client(&at))
            count++;
        if (at.id == command)
            return count > 1 ? SSH_INNER : SSH_OUTERMOST;
    }
    return SSH_DEPTH_UNKNOWN;
}
