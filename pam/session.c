/* The session hooks. The verifier writes and closes the session's record, and the module holds a copy in between. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pam/internal.h"

#define SESSION_DATA "pam_k8s_oidc.session" /* the record, while the session is open */

/* SELinux's context for the next program that this thread starts. */
#define EXEC_CONTEXT "/proc/thread-self/attr/exec"

enum {
    CONTEXT_BYTES = 4096 /* the kernel takes no longer context */
};

static const char *saved_record(const pam_handle_t *pamh)
{
    const char *record = NULL;

    pam_get_data(pamh, SESSION_DATA, (const void **)&record);
    return record;
}

/* Replaces the saved record. NULL forgets it. */
static void save_record(pam_handle_t *pamh, const char *record)
{
    char *copy = record ? strdup(record) : NULL;

    if (pam_set_data(pamh, SESSION_DATA, copy, data_free) != PAM_SUCCESS)
        free(copy);
}

/* Returns the context's size, which is 0 if there is none. */
static size_t read_exec_context(char context[CONTEXT_BYTES])
{
    int fd = open(EXEC_CONTEXT, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return 0;

    ssize_t size = read(fd, context, CONTEXT_BYTES);
    close(fd);
    return size > 0 ? (size_t)size : 0;
}

/* A size of 0 clears the context. */
static bool write_exec_context(const char *context, size_t size)
{
    int fd = open(EXEC_CONTEXT, O_WRONLY | O_CLOEXEC);

    if (fd < 0)
        return false;

    bool is_written = write(fd, context, size) == (ssize_t)size;
    close(fd);
    return is_written;
}

/*
 * `pam_selinux.so open` may be higher in the stack. It sets the user's context for the next program, which should be
 * the user's shell. The verifier cannot run in that context. So this clears the context, and then puts it back.
 */
static void call_in_own_domain(const struct attempt *attempt, const char *task, struct bytes record,
                               struct verifier_reply *reply)
{
    char context[CONTEXT_BYTES];
    size_t size = read_exec_context(context);
    bool is_cleared = size > 0 && write_exec_context("", 0);

    verifier_call(attempt, task, &(struct frame){.field = {[REPLY_SESSION] = record}}, reply);
    if (is_cleared && !write_exec_context(context, size))
        reply_refuse(reply, REASON_UNAVAILABLE, "cannot put the user's SELinux context back in " EXEC_CONTEXT);
}

static int run_task(struct attempt *attempt, struct options options, const char *task, struct bytes record)
{
    struct verifier_reply reply = {0};

    if (options.helper)
        attempt->options.helper = options.helper;
    attempt->options.bad_argument = options.bad_argument;
    call_in_own_domain(attempt, task, record, &reply);
    audit_task(attempt, "session", "failed", &reply);
    save_record(attempt->pamh, reply_text(&reply, REPLY_SESSION));

    const char *tmux_directory = reply_text(&reply, REPLY_TMUX_DIRECTORY);
    bool is_done = reply.reason == REASON_OK;
    if (is_done && tmux_directory)
        is_done = environment_set(attempt->pamh, "TMUX_TMPDIR", tmux_directory);
    reply_forget(&reply);
    return is_done ? PAM_SUCCESS : PAM_SESSION_ERR;
}

int session_open(pam_handle_t *pamh, struct options options)
{
    struct attempt attempt;
    const struct bytes record = grant_session(pamh, &attempt);

    if (!record.data)
        return PAM_IGNORE;
    /* A stack may have the module's line twice: from the package's profile, and by hand. */
    if (saved_record(pamh))
        return PAM_SUCCESS;
    return run_task(&attempt, options, TASK_OPEN_SESSION, record);
}

int session_close(pam_handle_t *pamh, struct options options)
{
    struct attempt attempt;

    if (!grant_session(pamh, &attempt).data)
        return PAM_IGNORE;
    if (!saved_record(pamh))
        return PAM_SUCCESS;
    return run_task(&attempt, options, TASK_CLOSE_SESSION, bytes_of(saved_record(pamh)));
}
