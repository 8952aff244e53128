/* The task that makes an account at its first login. */
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/accounts/template.h"
#include "common/accounts/useradd.h"
#include "common/session/store.h"
#include "tools/verify/verify.h"

enum {
    CREATE_MS = 60 * 1000 /* for the logins ahead of this one, and for useradd */
};

/* One account is made at a time, since two names can have one uid. The lock lasts until this process ends. */
static bool lock(struct error *error)
{
    int directory = run_directory_open(error, RUN_DIRECTORY);

    if (directory < 0)
        return false;

    int fd = openat(directory, TEMPLATE_NAME ".lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || flock(fd, LOCK_EX) != 0)
        return FAIL(error, REASON_UNAVAILABLE, "cannot lock " TEMPLATE_PATH ".lock: %s", strerror(errno));
    close(directory);
    return true;
}

static void add_log_line(struct task *task, const struct new_account *account)
{
    struct log_line line = {0};

    log_line_add(&line, "new_account", "created", LOG_SHORT);
    log_line_add(&line, "account", account->name, LOG_SHORT);
    log_line_add(&line, "uid", xformat("%u", account->tie.uid), LOG_SHORT);
    log_line_add(&line, "iss", account->tie.issuer, LOG_SHORT);
    log_line_add(&line, "sub", account->tie.sub, LOG_SHORT);
    task->reply.field[REPLY_LOG_LINE] = bytes_of(xformat("%s", line.text));
}

/* Succeeds only if the account is whole, and tied to the one who was allowed to log in. */
static bool create(struct error *error, struct task *task, const char *name)
{
    const char *asked = task->request.field[REPLY_NEW_ACCOUNT].data;
    const struct tie *tie = tie_decode(error, bytes_of(asked ? asked : ""), "the request for an account");
    const struct source *source = template_source(task->config);
    struct new_account account;

    if (!tie)
        return false;
    if (!source)
        return FAIL(error, REASON_CONFIG, "the config no longer has create");
    verify_announce(clock_steady_ms() + CREATE_MS);
    if (!lock(error))
        return false;

    const struct applicant applicant = {source, tie->issuer, tie->sub};
    enum standing standing = standing_of_name(error, task->config, &applicant, name, &account);
    if (standing == STANDING_HAND_MADE)
        return FAIL(error, REASON_NO_ROLE, "someone made it by hand during this login; log in again");
    if (standing != STANDING_TO_MAKE)
        return standing == STANDING_THEIRS;
    if (!useradd_make(error, &account))
        return false;
    add_log_line(task, &account);
    return true;
}

bool verify_create_account(struct error *error, struct task *task)
{
    if (create(error, task, task->request.field[REQUEST_ACCOUNT].data))
        return true;
    error_prefix(error, "the account was not made, so the login is stopped");
    return false;
}
