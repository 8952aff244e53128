/* Making an account with the system's useradd, whole or not at all. */
#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/util/text.h"
#include "common/util/worker.h"
#include "host/accounts/account_status.h"
#include "host/accounts/template.h"
#include "host/accounts/tool.h"

#define WORKER_NAME "the process for useradd"

enum {
    FULL_DISK_BYTES = 1024 * 1024
};

/* The fields of the worker's reply. */
enum {
    USERADD_SUCCEEDED, /* 1 if the account is whole */
    USERADD_MESSAGES,  /* otherwise the tools' messages, and then the worker's error */
};

static enum tool_result run_useradd(struct error *error, const struct account_plan *plan)
{
    const char *groups = "";

    /* Only a list that is not empty replaces GROUPS= in every version of useradd. */
    if (template_useradd_default("GROUPS=", NULL))
        groups = xformat("%u", plan->gid);

    const char *arguments[] = {
        "useradd",
        xformat("--uid=%u", plan->record.uid),
        xformat("--gid=%u", plan->gid),
        xformat("--groups=%s", groups),
        xformat("--home-dir=%s", plan->home),
        xformat("--shell=%s", plan->shell),
        "--create-home",
        "--key=HOME_MODE=0700",
        "--no-user-group",
        "--no-log-init",          /* lastlog and faillog have a slot for every lower uid */
        "--key=PASS_MAX_DAYS=-1", /* the account has no password to renew */
        "--inactive=-1",
        "--expiredate=",
        "--",
        plan->record.name,
        NULL,
    };

    return tool_run(error, arguments);
}

/* Takes back the entry that an unfinished useradd made. It deletes no file in the home. */
static bool remove_account(struct error *error, const struct account_plan *plan)
{
    const struct passwd *entry = getpwnam(plan->record.name);
    const char *arguments[] = {"userdel", "--", plan->record.name, NULL};

    if (entry && entry->pw_uid == plan->record.uid && tool_run(error, arguments) != TOOL_SUCCEEDED)
        return false;
    rmdir(plan->home);
    return true;
}

/*
 * Finds a file of `tree` that is missing from `other`, or with `by_size` is shorter there. Returns its path in `other`,
 * or NULL.
 */
static const char *find_lacking(const char *tree, const char *other, bool by_size)
{
    DIR *listing = opendir(tree);
    const char *lacking = NULL;

    for (const struct dirent *entry; listing && !lacking && (entry = readdir(listing));) {
        const char *here = xformat("%s/%s", tree, entry->d_name), *there = xformat("%s/%s", other, entry->d_name);
        struct stat ours, theirs;

        if (text_is(entry->d_name, ".") || text_is(entry->d_name, ".."))
            continue;
        if (lstat(here, &ours) != 0 || lstat(there, &theirs) != 0 ||
            (by_size && S_ISREG(ours.st_mode) && theirs.st_size < ours.st_size))
            lacking = there;
        else if (S_ISDIR(ours.st_mode))
            lacking = find_lacking(here, there, by_size);
    }
    if (listing)
        closedir(listing);
    return lacking;
}

static const char *skeleton(void)
{
    return template_useradd_default("SKEL=", "/etc/skel");
}

/* useradd succeeds even if the disk is too full for the skeleton. If the disk has room, a hook made the difference. */
static bool check_skeleton(struct error *error, const char *home)
{
    const char *lacking = find_lacking(skeleton(), home, true);
    struct statvfs disk;

    if (!lacking || statvfs(home, &disk) != 0)
        return true;
    if (disk.f_bavail * disk.f_frsize >= FULL_DISK_BYTES && (disk.f_favail > 0 || disk.f_files == 0))
        return true;
    return FAIL(error, REASON_UNAVAILABLE, "the disk is full, so useradd did not copy all of %s", lacking);
}

/* useradd only warns if the home exists already, or if it cannot give the home to its owner, as on NFS. */
static bool check_home(struct error *error, const struct account_plan *plan, bool is_new)
{
    struct stat status;

    if (lstat(plan->home, &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != plan->record.uid)
        return FAIL(error, REASON_UNAVAILABLE, "useradd did not give %s to its owner", plan->home);
    if (!is_new)
        return true;
    if ((status.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO)) != S_IRWXU)
        return FAIL(error, REASON_UNAVAILABLE, "useradd did not give %s the mode 0700", plan->home);
    return check_skeleton(error, plan->home);
}

/* A hook of useradd's may have put the person's own files there, or mounted them. Such a home stays. */
static bool remove_new_home(const char *home)
{
    const char *arguments[] = {"rm", "-rf", "--one-file-system", "--", home, NULL};

    if (rmdir(home) == 0 || errno == ENOENT)
        return true;
    if (errno == EBUSY || find_lacking(home, skeleton(), false))
        return false;
    return tool_run(IGNORE_ERROR, arguments) == TOOL_SUCCEEDED;
}

/* Puts things back as they were before the login. If a step fails, the unfinished record stays. */
static void undo(const struct account_plan *plan, bool home_is_new)
{
    if (!remove_account(IGNORE_ERROR, plan))
        return;
    /* Someone may have made the account and its home by hand meanwhile. */
    if (home_is_new && !getpwnam(plan->record.name) && !remove_new_home(plan->home))
        return;
    if (plan->old)
        owner_record_write(IGNORE_ERROR, plan->old);
    else
        owner_record_remove(IGNORE_ERROR, plan->record.name);
}

/* After a crash at any step, the account is missing or has an owner. The owner's next login finishes the account. */
static bool make(struct error *error, const struct account_plan *plan)
{
    struct owner_record record = plan->record;
    struct stat status;

    if (!owner_record_write(error, &record))
        return false;
    if (!remove_account(error, plan))
        return false;

    bool home_is_new = lstat(plan->home, &status) != 0 && errno == ENOENT;
    enum tool_result result = run_useradd(error, plan);
    record.is_finished = true;
    if (result == TOOL_SUCCEEDED && check_home(error, plan, home_is_new) && owner_record_write(error, &record))
        return true;
    if (result != TOOL_TIMED_OUT)
        undo(plan, home_is_new);
    return false;
}

/*
 * The module may kill the verifier's process group, so the worker leaves that group. The worker also lets go of the
 * verifier's socket, which is standard input and output. Otherwise the module would wait for the worker.
 */
static bool leave_verifier(struct tool_messages *messages)
{
    if (setsid() < 0)
        return false;
    if (!tool_messages_begin(messages))
        return false;
    if (dup2(messages->file, STDIN_FILENO) < 0)
        return false;
    return dup2(messages->file, STDOUT_FILENO) >= 0;
}

/* Runs in the worker, and returns its reply. */
static struct frame work(const struct account_plan *plan)
{
    struct tool_messages messages;
    struct frame reply = {0};
    struct error error;

    if (!leave_verifier(&messages)) {
        reply.field[USERADD_MESSAGES] = bytes_of(xformat("cannot start " WORKER_NAME ": %s", strerror(errno)));
        return reply;
    }
    umask(S_IWGRP | S_IWOTH);
    if (make(&error, plan))
        frame_set_number(&reply, USERADD_SUCCEEDED, 1);
    else
        reply.field[USERADD_MESSAGES] = bytes_of(xformat("%s%s", tool_messages_end(&messages), error_message(&error)));
    return reply;
}

bool useradd_make(struct error *error, const struct account_plan *plan)
{
    struct subprocess worker;
    struct frame reply;

    /*
     * worker_collect() kills a worker that is late, or whose reply it has no memory for. This worker must finish or
     * undo its work. So it has no deadline, and is collected only once it replies or ends. Each tool has its own time
     * limit.
     */
    if (!worker_fork(error, WORKER_NAME, INT64_MAX, &worker))
        return false;
    if (worker.pid == 0) {
        reply = work(plan);
        worker_reply(&worker, &reply);
    }
    while (poll(&(struct pollfd){.fd = worker.fd, .events = POLLIN}, 1, -1) < 0 && errno == EINTR)
        continue;
    if (!worker_collect(error, WORKER_NAME, &worker, NULL, &reply))
        return false;
    if (frame_number(&reply, USERADD_SUCCEEDED) == 1)
        return true;

    const struct list lines = text_split(reply.field[USERADD_MESSAGES].data, "\n");
    return FAIL(error, REASON_UNAVAILABLE, "%s", list_join(&lines, "; "));
}
