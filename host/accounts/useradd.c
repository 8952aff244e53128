/* Making an account with the system's useradd, whole or not at all. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/nolibs/bounds.h"
#include "common/util/text.h"
#include "host/accounts/account_status.h"
#include "host/accounts/template.h"
#include "host/accounts/tool.h"

enum {
    FULL_DISK_BYTES = 1024 * 1024
};

static enum tool_result run_useradd(struct error *error, const struct account_plan *plan)
{
    /* Only a list that is not empty replaces GROUPS= in every version of useradd. */
    bool has_default_groups = template_useradd_default("GROUPS=", NULL) != NULL;
    const char *arguments[] = {
        "useradd",
        xformat("--uid=%u", plan->record.uid),
        xformat("--gid=%u", plan->gid),
        has_default_groups ? xformat("--groups=%u", plan->gid) : "--groups=",
        xformat("--home-dir=%s", plan->home),
        xformat("--shell=%s", plan->shell),
        "--create-home",
        "--key=HOME_MODE=0700",
        "--no-user-group",
        "--no-log-init",          /* lastlog and faillog have a slot for every lower uid */
        "--key=PASS_MAX_DAYS=-1", /* it has no password, so nobody could renew one */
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

/* The first file of `tree` that is missing from `other`, or with `by_size` is shorter there. Or NULL. */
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

/* useradd succeeds even if the disk is too full for the skeleton. With room, a difference is the work of a hook. */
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

/* useradd only warns if it cannot give the home to its owner, as on NFS, or if it finds one there. */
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

/* Leaves things as they were before the login. If something stays, so does the unfinished record. */
static void undo(const struct account_plan *plan, bool home_is_new)
{
    if (!remove_account(IGNORE_ERROR, plan))
        return;
    /* Someone may have made it by hand meanwhile, and its home too. */
    if (home_is_new && !getpwnam(plan->record.name) && !remove_new_home(plan->home))
        return;
    if (plan->old)
        owner_record_write(IGNORE_ERROR, plan->old);
    else
        owner_record_remove(IGNORE_ERROR, plan->record.name);
}

/* After a crash at any step, the account is either missing or has its owner, whose next login finishes it. */
static bool make(struct error *error, const struct account_plan *plan)
{
    struct owner_record record = plan->record;
    struct stat status;

    if (!owner_record_write(error, &record) || !remove_account(error, plan))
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

/* The module kills the verifier's process group, so this leaves it. Its tools' messages and its own go to `output`. */
static _Noreturn void work(const struct account_plan *plan, int output)
{
    struct error error;

    if (setsid() < 0 || dup2(output, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0 ||
        dup2(output, STDERR_FILENO) < 0)
        _exit(1);
    umask(S_IWGRP | S_IWOTH);
    if (make(&error, plan))
        _exit(0);
    bytes_write(output, bytes_of(error_message(&error)));
    _exit(1);
}

bool useradd_make(struct error *error, const struct account_plan *plan)
{
    int output = memfd_create("useradd", MFD_CLOEXEC), status = -1;
    pid_t worker = output < 0 ? -1 : fork();
    struct bytes said = bytes_of("");

    if (worker < 0)
        return FAIL(error, REASON_UNAVAILABLE, "cannot start a process for useradd: %s", strerror(errno));
    if (worker == 0)
        work(plan, output);
    waitpid(worker, &status, 0);
    if (status != 0 && lseek(output, 0, SEEK_SET) == 0)
        bytes_read(output, MAX_FILE_BYTES, &said);
    close(output);

    const struct list lines = text_split(said.data, "\n");
    return status == 0 || FAIL(error, REASON_UNAVAILABLE, "%s",
                               lines.count ? list_join(&lines, "; ") : "the process for useradd was killed");
}
