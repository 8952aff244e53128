#include "common/accounts/useradd.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/text.h"
#include "common/core/bounds.h"
#include "common/core/clock.h"
#include "common/core/subprocess.h"

enum {
    TOOL_MS = 120 * 1000
};

const char *useradd_find_tool(const char *name)
{
    static const char *const directories[] = {"/usr/sbin", "/sbin", "/usr/bin"};

    for (size_t i = 0; i < COUNT(directories); i++) {
        const char *path = xformat("%s/%s", directories[i], name);

        if (access(path, X_OK) == 0)
            return path;
    }
    return NULL;
}

static bool run_tool(struct error *error, const char **arguments)
{
    static const char *const environment[] = {"PATH=/usr/sbin:/usr/bin:/sbin:/bin", NULL};
    struct subprocess tool = {clock_steady_ms() + TOOL_MS, MAX_FILE_BYTES};
    struct subprocess_failure room;
    const char *name = arguments[0];

    arguments[0] = useradd_find_tool(name);

    int code = arguments[0] ? subprocess_start_tool(&tool, (char **)arguments, (char **)environment, false) : ENOENT;
    if (code)
        return FAIL(error, REASON_UNAVAILABLE, "cannot start %s: %s", name, strerror(code));

    const char *failure = subprocess_collect(&tool, bytes_of(NULL), &room);
    subprocess_end(&tool);
    return !failure || FAIL(error, REASON_UNAVAILABLE, "%s %s", name, failure);
}

static bool run_useradd(struct error *error, const struct new_account *account)
{
    const char *arguments[] = {
        "useradd",
        xformat("--uid=%u", account->tie.uid),
        xformat("--gid=%u", account->gid),
        xformat("--home-dir=%s", account->home),
        xformat("--shell=%s", account->shell),
        "--create-home",
        "--key=HOME_MODE=0700",
        "--no-user-group",
        "--no-log-init",          /* lastlog and faillog have a slot for every lower uid */
        "--key=PASS_MAX_DAYS=-1", /* it has no password, so nobody could renew one */
        "--inactive=-1",
        "--expiredate=",
        "--",
        account->name,
        NULL,
    };

    return run_tool(error, arguments);
}

/* Takes back what an unfinished useradd did. It deletes no file in the home, and the next useradd keeps them. */
static bool undo(struct error *error, const struct new_account *account)
{
    const struct passwd *entry = getpwnam(account->name);
    const char *arguments[] = {"userdel", "--", account->name, NULL};

    if (entry && entry->pw_uid == account->tie.uid && !run_tool(error, arguments))
        return false;
    rmdir(account->home);
    return true;
}

/* useradd only warns if it cannot give the home to its owner, as on NFS, or if it finds one there. */
static bool check_home_was_made(struct error *error, const struct new_account *account)
{
    struct stat status;

    if (lstat(account->home, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == account->tie.uid &&
        (status.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO)) == S_IRWXU)
        return true;
    return FAIL(error, REASON_UNAVAILABLE, "useradd did not give %s to its owner with the mode 0700", account->home);
}

/* After a crash at any step, the account is either missing or tied. The next login of its owner finishes it. */
static bool make(struct error *error, const struct new_account *account)
{
    struct tie tie = account->tie;

    if (!tie_write(error, account->name, &tie) || !undo(error, account))
        return false;
    tie.is_finished = true;
    if (run_useradd(error, account) && check_home_was_made(error, account) && tie_write(error, account->name, &tie))
        return true;
    /* A useradd that ran out of time may still be at work. */
    if (!text_ends(error->detail, SUBPROCESS_TIMED_OUT) && undo(IGNORE_ERROR, account) &&
        access(account->home, F_OK) != 0)
        tie_remove(account->name);
    return false;
}

/* The module kills the verifier's process group, so this leaves it. Its tools' messages and its own go to `output`. */
static _Noreturn void work(const struct new_account *account, int output)
{
    struct error error;

    if (setsid() < 0 || dup2(output, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0 ||
        dup2(output, STDERR_FILENO) < 0)
        _exit(1);
    umask(S_IWGRP | S_IWOTH);
    if (make(&error, account))
        _exit(0);
    bytes_write(output, bytes_of(error_message(&error)));
    _exit(1);
}

bool useradd_make(struct error *error, const struct new_account *account)
{
    int output = memfd_create("useradd", MFD_CLOEXEC), status = -1;
    pid_t worker = output < 0 ? -1 : fork();
    struct bytes said = bytes_of("");

    if (worker < 0)
        return FAIL(error, REASON_UNAVAILABLE, "cannot start a process for useradd: %s", strerror(errno));
    if (worker == 0)
        work(account, output);
    waitpid(worker, &status, 0);
    if (status != 0 && lseek(output, 0, SEEK_SET) == 0)
        bytes_read(output, MAX_FILE_BYTES, &said);
    close(output);

    const struct list lines = text_split(said.data, "\n");
    return status == 0 || FAIL(error, REASON_UNAVAILABLE, "%s",
                               lines.count ? list_join(&lines, "; ") : "the process for useradd was killed");
}
