/* What is known about the process that shows a prompt. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cli/askpass/askpass.h"
#include "common/util/file.h"
#include "common/util/proc_stat.h"
#include "common/util/text.h"

struct process_info process_find(pid_t id)
{
    const char *line = file_read_text(IGNORE_ERROR, file_open_any, xformat("/proc/%d/stat", id));
    struct process_info process = {.id = id};
    struct proc_stat fields;

    if (!line || !proc_stat_parse(line, &fields))
        return process;
    process.parent = (pid_t)fields.parent;
    process.started = fields.start;
    memcpy(process.name, fields.name, sizeof(process.name));
    return process;
}

bool process_is_alive(const struct process_info *process)
{
    if (kill(process->id, 0) != 0 && errno != EPERM)
        return false;
    return process_find(process->id).started == process->started;
}

bool process_is_ssh(const struct process_info *process)
{
    const struct process_info now = process_find(process->id);

    return process->id > 1 && now.started == process->started && (!*now.name || text_is(now.name, "ssh"));
}

/* In a PID namespace without a /proc of its own, the ids there are those of other processes. */
static bool proc_is_ours(void)
{
    return text_is(file_read_link("/proc/self"), xformat("%d", getpid()));
}

/* The program's file decides. So slogin and hpnssh count, and a script with the name ssh does not. */
static bool runs_ssh_client(const struct process_info *process)
{
    const char *path = file_read_link(xformat("/proc/%d/exe", process->id));

    if (!path)
        return text_is(process->name, "ssh");
    if (text_ends(path, "/autossh"))
        return false;
    return text_ends(path, "ssh") || text_ends(path, "ssh (deleted)");
}

/* A ProxyCommand may put shells between the two ssh processes. */
enum ssh_depth process_ssh_depth(pid_t id, pid_t command)
{
    int count = 0;

    if (!proc_is_ours())
        return SSH_DEPTH_UNKNOWN;
    for (struct process_info at = process_find(id); *at.name; at = process_find(at.parent)) {
        if (runs_ssh_client(&at))
            count++;
        if (at.id == command)
            return count > 1 ? SSH_INNER : SSH_OUTERMOST;
    }
    return SSH_DEPTH_UNKNOWN;
}
