#include "pam/grant.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pam/groups.h"
#include "pam/handover.h"
#include "pam/new_account.h"
#include "pam/stack_result.h"

#define DATA_NAME "pam_k8s_oidc.grant"

static const struct {
    const char *name;
    enum verifier_tag tag;
} variables[] = {{"K8S_OIDC_SOURCE", REPLY_SOURCE}, {"K8S_OIDC_USER", REPLY_USERNAME}, {"K8S_OIDC_ROLES", REPLY_ROLES}};

/* What the other hooks need, beside the variables. */
static const enum verifier_tag kept[] = {REPLY_GROUPS, REPLY_SESSION, REPLY_NEW_ACCOUNT};

struct grant {
    bool confirmed;     /* its stack succeeded */
    struct frame frame; /* those fields of the reply, and what grant_attempt() needs of the request */
    size_t size;
    char encoded[]; /* which the frame points into */
};

static void release(pam_handle_t *pamh, void *grant, int status)
{
    (void)pamh;
    (void)status;
    free(grant);
}

/* Replaces the handle's grant with a copy of this frame. */
static struct grant *keep(pam_handle_t *pamh, const struct frame *frame, bool confirmed)
{
    size_t size = frame_encode(frame, NULL);
    struct grant *grant = malloc(sizeof(*grant) + size);

    if (!grant || pam_set_data(pamh, DATA_NAME, grant, release) != PAM_SUCCESS) {
        free(grant);
        return NULL;
    }
    *grant = (struct grant){confirmed, .size = size};
    frame_encode(frame, grant->encoded);
    frame_decode((struct bytes){grant->encoded, size}, &grant->frame);
    return grant;
}

/* The handle's grant, if it has taken effect. */
static struct grant *confirmed_grant(const pam_handle_t *pamh)
{
    struct grant *grant = NULL;

    pam_get_data(pamh, DATA_NAME, (const void **)&grant);
    return grant && grant->confirmed ? grant : NULL;
}

/* libpam logs an error for a variable that is not there. */
static void remove_variable(pam_handle_t *pamh, const char *name)
{
    if (pam_getenv(pamh, name))
        pam_putenv(pamh, name);
}

static void remove_variables(pam_handle_t *pamh)
{
    for (size_t i = 0; i < COUNT(variables); i++)
        remove_variable(pamh, variables[i].name);
    remove_variable(pamh, HANDOVER_VARIABLE);
}

static bool set_variables(pam_handle_t *pamh, const struct grant *grant)
{
    for (size_t i = 0; i < COUNT(variables); i++) {
        char *assignment;

        if (asprintf(&assignment, "%s=%s", variables[i].name, grant->frame.field[variables[i].tag].data) < 0)
            return false;

        int result = pam_putenv(pamh, assignment);
        free(assignment);
        if (result != PAM_SUCCESS)
            return false;
    }
    return true;
}

static struct attempt grant_attempt(pam_handle_t *pamh, const struct grant *grant)
{
    const struct bytes *field = grant->frame.field;

    return (struct attempt){pamh,
                            {field[REQUEST_CONFIG].data, field[REQUEST_HELPER].data},
                            field[REQUEST_ACCOUNT].data,
                            field[REQUEST_SERVICE].data,
                            field[REQUEST_RHOST].data};
}

static void on_stack_result(pam_handle_t *pamh, bool succeeded, void *context)
{
    struct grant *grant = context;
    const struct attempt attempt = grant_attempt(pamh, grant);
    const struct bytes new_account = grant->frame.field[REPLY_NEW_ACCOUNT];

    grant->confirmed = succeeded && (!new_account.data || new_account_create(&attempt, new_account));
    if (grant->confirmed)
        handover_leave(pamh, (struct bytes){grant->encoded, grant->size});
    else
        remove_variables(pamh);
}

bool grant_prepare(const struct attempt *attempt, const struct reply *reply)
{
    struct frame frame = {{
        [REQUEST_CONFIG] = bytes_of(attempt->options.config),
        [REQUEST_HELPER] = bytes_of(attempt->options.helper),
        [REQUEST_ACCOUNT] = bytes_of(attempt->account),
        [REQUEST_SERVICE] = bytes_of(attempt->service),
        [REQUEST_RHOST] = bytes_of(attempt->rhost),
    }};

    for (size_t i = 0; i < COUNT(kept); i++)
        frame.field[kept[i]] = reply->frame.field[kept[i]];
    for (size_t i = 0; i < COUNT(variables); i++)
        frame.field[variables[i].tag] = reply->frame.field[variables[i].tag];

    struct grant *grant = keep(attempt->pamh, &frame, false);
    if (grant && set_variables(attempt->pamh, grant) && stack_result_await(attempt->pamh, on_stack_result, grant))
        return true;
    remove_variables(attempt->pamh);
    return false;
}

void grant_withdraw(pam_handle_t *pamh)
{
    struct grant *grant = confirmed_grant(pamh);

    if (grant)
        grant->confirmed = false;
    stack_result_cancel(pamh);
    remove_variables(pamh);
}

static bool is_for_user(const pam_handle_t *pamh, const struct grant *grant)
{
    const char *user = NULL;

    pam_get_item(pamh, PAM_USER, (const void **)&user);
    return text_is(user, grant->frame.field[REQUEST_ACCOUNT].data);
}

int grant_check_account(pam_handle_t *pamh)
{
    const struct grant *grant = confirmed_grant(pamh);

    return grant && is_for_user(pamh, grant) ? PAM_SUCCESS : PAM_IGNORE;
}

static void take_handover(pam_handle_t *pamh)
{
    struct frame handed_over;

    if (frame_decode(handover_take(pamh), &handed_over))
        keep(pamh, &handed_over, true);
}

struct bytes grant_session(pam_handle_t *pamh, struct attempt *attempt)
{
    take_handover(pamh);

    const struct grant *grant = confirmed_grant(pamh);
    if (!grant)
        return bytes_of(NULL);
    *attempt = grant_attempt(pamh, grant);
    return grant->frame.field[REPLY_SESSION];
}

int grant_apply(pam_handle_t *pamh, int flags)
{
    take_handover(pamh);
    /* Whatever ~/.pam_environment wrote under these names goes too. */
    remove_variables(pamh);

    const struct grant *grant = confirmed_grant(pamh);
    if (!grant)
        return PAM_IGNORE;
    if (!set_variables(pamh, grant))
        return PAM_CRED_ERR;
    /* sudo has changed PAM_USER to its target by now, and the target must not get the caller's groups. */
    if ((flags & (int)PAM_DELETE_CRED) || !is_for_user(pamh, grant))
        return PAM_SUCCESS;
    return groups_join(pamh, grant->frame.field[REPLY_GROUPS]) ? PAM_SUCCESS : PAM_CRED_ERR;
}
