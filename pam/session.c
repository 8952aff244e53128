/* The session hooks. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pam/internal.h"

#define DATA_NAME "pam_k8s_oidc.session" /* the record, while the session is open */

static void release(pam_handle_t *pamh, void *record, int status)
{
    (void)pamh;
    (void)status;
    free(record);
}

static const char *open_record(const pam_handle_t *pamh)
{
    const char *record = NULL;

    pam_get_data(pamh, DATA_NAME, (const void **)&record);
    return record;
}

static bool set_tmux_directory(pam_handle_t *pamh, const char *directory)
{
    char *assignment;

    if (!directory)
        return true;
    if (asprintf(&assignment, "TMUX_TMPDIR=%s", directory) < 0)
        return false;

    int result = pam_putenv(pamh, assignment);
    free(assignment);
    return result == PAM_SUCCESS;
}

/* Keeps the record that the verifier returns, or forgets the old one if it returns none. */
static int run(struct attempt *attempt, struct options options, const char *task, struct bytes record)
{
    struct verifier_reply reply = {0};

    if (options.helper)
        attempt->options.helper = options.helper;
    attempt->options.wrong = options.wrong;
    verifier_call(attempt, task, &(struct frame){.field = {[REPLY_SESSION] = record}}, &reply);
    audit_task(attempt, "session", "failed", &reply);

    char *copy = reply_text(&reply, REPLY_SESSION) ? strdup(reply_text(&reply, REPLY_SESSION)) : NULL;
    if (pam_set_data(attempt->pamh, DATA_NAME, copy, release) != PAM_SUCCESS)
        free(copy);

    bool is_done =
        reply.reason == REASON_OK && set_tmux_directory(attempt->pamh, reply_text(&reply, REPLY_TMUX_DIRECTORY));
    reply_forget(&reply);
    return is_done ? PAM_SUCCESS : PAM_SESSION_ERR;
}

int session_open(pam_handle_t *pamh, struct options options)
{
    struct attempt attempt;
    const struct bytes record = grant_session(pamh, &attempt);

    if (!record.data)
        return PAM_IGNORE;
    /* A stack may get the line twice: from the package's profile, and by hand. */
    if (open_record(pamh))
        return PAM_SUCCESS;
    return run(&attempt, options, TASK_OPEN_SESSION, record);
}

int session_close(pam_handle_t *pamh, struct options options)
{
    struct attempt attempt;

    if (!grant_session(pamh, &attempt).data)
        return PAM_IGNORE;
    if (!open_record(pamh))
        return PAM_SUCCESS;
    return run(&attempt, options, TASK_CLOSE_SESSION, bytes_of(open_record(pamh)));
}
