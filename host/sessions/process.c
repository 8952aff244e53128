/* Other processes, as /proc shows them. */
#include "host/sessions/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/major.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "common/nolibs/frame.h"
#include "common/util/file.h"
#include "common/util/proc_stat.h"
#include "common/util/text.h"

enum {
    TEXT_BYTES = 1024, /* enough of each file that is read here */
    MAX_ROUNDS = 1000,
};

/* A process that cannot be read counts as ended. So this exits if the cause is a lack of memory or file descriptors. */
static int exit_if_exhausted(int result)
{
    if (result < 0 && (errno == ENOMEM || errno == EMFILE || errno == ENFILE))
        out_of_memory();
    return result;
}

static bool read_text(int directory, const char *name, char text[TEXT_BYTES])
{
    int fd = exit_if_exhausted(openat(directory, name, O_RDONLY | O_CLOEXEC));

    if (fd < 0)
        return false;

    int size = exit_if_exhausted((int)read(fd, text, TEXT_BYTES - 1));
    close(fd);
    if (size <= 0)
        return false;
    text[size] = '\0';
    return true;
}

static int64_t read_audit_session(int directory, const char *name)
{
    char text[TEXT_BYTES];

    if (!read_text(directory, name, text))
        return NO_AUDIT_SESSION;
    return strtoll(text, NULL, 10);
}

int64_t process_own_audit_session(void)
{
    return read_audit_session(AT_FDCWD, "/proc/self/sessionid");
}

static bool read_open(int directory, struct process *process)
{
    char text[TEXT_BYTES];
    struct proc_stat stat;

    if (!read_text(directory, "stat", text) || !proc_stat_parse(text, &stat))
        return false;
    /* If only the first thread has ended, it is a zombie while the others run on. */
    if ((stat.state == 'Z' || stat.state == 'X') && stat.threads <= 1)
        return false;
    snprintf(process->name, sizeof(process->name), "%s", stat.name);
    process->id = (struct process_id){.pid = stat.pid, .start = stat.start};
    process->parent = stat.parent;
    process->terminal = (uint32_t)stat.terminal;
    process->audit_session = read_audit_session(directory, "sessionid");
    return true;
}

/* Returns the process's directory, or -1. */
static int open_process(const char *path, struct process *out)
{
    int directory = exit_if_exhausted(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));

    if (directory < 0 || read_open(directory, out))
        return directory;
    close(directory);
    return -1;
}

static int open_pid(int64_t pid, struct process *out)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/%" PRId64, pid);
    return open_process(path, out);
}

static bool read_pid(int64_t pid, struct process *out)
{
    int directory = open_pid(pid, out);

    return directory >= 0 && close(directory) == 0;
}

static void visit_pid(int64_t pid, void (*visit)(const struct process *, void *), void *context)
{
    struct process process;

    if (read_pid(pid, &process))
        visit(&process, context);
}

/* A process that is younger than the child is not the parent. It has only reused the parent's pid. */
bool process_read_parent(const struct process *child, struct process *out)
{
    return read_pid(child->parent, out) && out->id.start <= child->id.start;
}

bool process_has_terminal(struct process_id id)
{
    struct process process;

    return read_pid(id.pid, &process) && process_is(&process, id) && process.terminal != 0;
}

bool process_read_self(struct process *out)
{
    int directory = open_process("/proc/self", out);

    return directory >= 0 && close(directory) == 0;
}

bool process_is(const struct process *process, struct process_id id)
{
    return process->id.pid == id.pid && process->id.start == id.start;
}

bool process_is_running(struct process_id id)
{
    struct process process;

    return read_pid(id.pid, &process) && process_is(&process, id);
}

bool process_is_sudo(const struct process *process)
{
    static const void *names[] = {"sudo", "sudoedit", "sudo-rs", "su", "su-rs"};

    return list_has(&(struct list){.at = names, .count = COUNT(names)}, process->name);
}

bool process_leads_sudo_terminal(const struct process *process)
{
    struct process parent;

    if (!process->terminal || !process_is_sudo(process) || !process_read_parent(process, &parent))
        return false;
    return process_is_sudo(&parent) && parent.terminal != process->terminal;
}

bool process_is_mosh_server(const struct process *process)
{
    return text_is(process->name, "mosh-server");
}

/* Each /dev/pts numbers its terminals from 0. mountinfo shows which one a process has, and needs no CAP_SYS_PTRACE. */
static bool shares_our_pts(int64_t pid)
{
    enum {
        DEVICE = 2,
        MOUNT_POINT = 4,
    };
    const char *path = xformat("/proc/%" PRId64 "/mountinfo", pid), *device = NULL;
    struct bytes mounts;
    struct stat ours;

    if (stat("/dev/pts", &ours) != 0 || !file_read(IGNORE_ERROR, file_open_any, path, MAX_FRAME_BYTES, &mounts))
        return false;

    const struct list lines = text_split(mounts.data, "\n");
    FOR_EACH (const char *line, &lines) {
        if (!strstr(line, " /dev/pts "))
            continue;

        const struct list words = text_split(line, " ");
        if (words.count > MOUNT_POINT && text_is(words.at[MOUNT_POINT], "/dev/pts"))
            device = words.at[DEVICE]; /* The last mount hides the others. */
    }
    return text_is(device, xformat("%u:%u", major(ours.st_dev), minor(ours.st_dev)));
}

const char *process_terminal_path(const struct process *process)
{
    if (!process->terminal)
        return NULL;
    if (major(process->terminal) != UNIX98_PTY_SLAVE_MAJOR)
        return xformat("/dev/char/%u:%u", major(process->terminal), minor(process->terminal));

    const struct block *mark = arena_mark();
    bool is_ours = shares_our_pts(process->id.pid);
    arena_release(mark);
    if (!is_ours)
        return NULL;
    return xformat("/dev/pts/%u", minor(process->terminal));
}

int64_t process_uid(int64_t pid)
{
    char text[TEXT_BYTES];

    if (!read_text(AT_FDCWD, xformat("/proc/%" PRId64 "/status", pid), text))
        return -1;

    const char *line = strstr(text, "\nUid:");
    if (!line)
        return -1;
    return strtoll(line + strlen("\nUid:"), NULL, 10);
}

/* The pid that the kernel gave out last. */
static int64_t latest_pid(void)
{
    char text[TEXT_BYTES];

    if (!read_text(AT_FDCWD, "/proc/loadavg", text))
        return 0;

    const char *last = strrchr(text, ' ');
    if (!last)
        return 0;
    return strtoll(last, NULL, 10);
}

static bool visit_listed(void (*visit)(const struct process *, void *), void *context)
{
    DIR *listing = opendir("/proc");
    const struct dirent *entry;

    if (!listing)
        return false;
    for (errno = 0; (entry = readdir(listing)); errno = 0)
        if (text_only(entry->d_name, DIGITS))
            visit_pid(strtoll(entry->d_name, NULL, 10), visit, context);

    bool is_whole = errno == 0;
    closedir(listing);
    return is_whole;
}

bool process_visit_all(void (*visit)(const struct process *process, void *context), void *context)
{
    int64_t visited = INT64_MAX; /* the latest pid that has been dealt with */

    for (int round = 0; round < MAX_ROUNDS; round++) {
        int64_t latest = latest_pid();

        if (latest == visited)
            return true;
        /* At the start, and after pids have wrapped around. */
        if (latest < visited && !visit_listed(visit, context))
            return false;
        while (visited < latest)
            visit_pid(++visited, visit, context);
        visited = latest;
    }
    return false;
}

void process_signal(struct process_id id, int number)
{
    struct process process;
    int directory = open_pid(id.pid, &process);

    if (directory < 0)
        return;
    if (process_is(&process, id))
        syscall(SYS_pidfd_send_signal, directory, number, NULL, 0);
    close(directory);
}

bool process_can_see_others(void)
{
    return read_pid(1, &(struct process){0});
}

const char *process_boot_id(void)
{
    char text[TEXT_BYTES];

    if (!read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", text))
        return NULL;
    return text_trim(text);
}

const char *process_pid_namespace(void)
{
    char text[TEXT_BYTES];
    ssize_t size = readlink("/proc/self/ns/pid", text, sizeof(text));

    if (size <= 0)
        return NULL;
    return text_slice(text, (size_t)size);
}
