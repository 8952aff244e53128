/* The session hooks. The verifier writes and closes the session's record, and the module holds a copy in between. */
#include <stdlib.h>
#include <string.h>

#include "pam/internal.h"

#define SESSION_DATA "pam_k8s_oidc.session" /* the record, while the session is open */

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

static int run_task(struct attempt *attempt, struct options options, const char *task, struct bytes record)
{
    struct verifier_reply reply = {0};

    if (options.helper)
        attempt->options.helper = options.helper;
    attempt->options.bad_argument = options.bad_argument;
    verifier_call(attempt, task, &(struct frame){.field = {[REPLY_SESSION] = record}}, &reply);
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
