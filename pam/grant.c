/*
 * A grant is what authenticate leaves for the other hooks: who logged in, as which account, with which groups.
 *
 * A grant must not outlive a stack that failed: sshd reuses the handle, and a public key may succeed next. So a grant
 * takes effect only once the whole stack has succeeded. libpam tells a module that result in only one way: it calls the
 * PAM_FAIL_DELAY function at the end of every pam_authenticate(). So the module borrows that item until then.
 */
#include <errno.h>
#include <grp.h>
#include <security/pam_ext.h>
#include <security/pam_modules.h>
#include <security/pam_modutil.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>
#include <unistd.h>

#include "common/nolibs/clock.h"
#include "common/nolibs/frame.h"
#include "common/nolibs/portable.h"
#include "pam/internal.h"

/* The names of the PAM data. */
#define GRANT_DATA "pam_k8s_oidc.grant"
#define WAITER_DATA "pam_k8s_oidc.stack_result"

static const struct {
    const char *name;
    enum verifier_tag tag;
} variables[] = {{"K8S_OIDC_SOURCE", REPLY_SOURCE}, {"K8S_OIDC_USER", REPLY_USERNAME}, {"K8S_OIDC_ROLES", REPLY_ROLES}};

/* The fields of the reply that the other hooks need, beside the variables. */
static const enum verifier_tag saved_tags[] = {REPLY_GROUPS, REPLY_SESSION, REPLY_NEW_ACCOUNT};

struct grant {
    bool confirmed;     /* its stack succeeded */
    struct frame frame; /* those fields of the reply, and what grant_attempt() needs of the request */
    size_t size;
    char encoded[]; /* the frame points into this */
};

/* Called when the stack has ended. libpam treats the call as the application's, so pam_get_data() fails in it. */
typedef void stack_result_function(pam_handle_t *pamh, bool succeeded, void *context);

/* The PAM_FAIL_DELAY function. libpam passes it as an object pointer. */
union delay_function {
    void (*call)(int status, unsigned microseconds, void *data);
    const void *item;
};

/* A request to be told how the stack ended. */
struct waiter {
    pam_handle_t *pamh;
    stack_result_function *function;
    void *context;
    union delay_function previous;
    struct waiter *outer; /* of a stack that is running this one from within a module */
};

/* libpam does not give the handle to the PAM_FAIL_DELAY function, but it calls that function on this thread. */
static _Thread_local struct waiter *waiting STATIC_TLS;

void data_free(pam_handle_t *pamh, void *data, int status)
{
    (void)pamh;
    (void)status;
    free(data);
}

bool environment_set(pam_handle_t *pamh, const char *name, const char *value)
{
    char *assignment;

    if (asprintf(&assignment, "%s=%s", name, value) < 0)
        return false;

    int result = pam_putenv(pamh, assignment);
    free(assignment);
    return result == PAM_SUCCESS;
}

/* Joining the local groups */

static bool has_group(const gid_t *groups, size_t count, gid_t group)
{
    for (size_t i = 0; i < count; i++)
        if (groups[i] == group)
            return true;
    return false;
}

/* `groups` starts with the process's `count` groups, and is long enough to add a group for each name. */
static bool add_groups(pam_handle_t *pamh, gid_t *groups, size_t count, struct bytes names)
{
    const size_t before = count;

    for (const char *name = frame_next_string(names, NULL); name; name = frame_next_string(names, name)) {
        errno = 0;

        const struct group *group = pam_modutil_getgrnam(pamh, name);
        if (!group && errno == ENOMEM)
            return false;
        if (!group)
            pam_syslog(pamh, LOG_WARNING, "the group \"%s\" in unixGroups does not exist on this host", name);
        else if (!has_group(groups, count, group->gr_gid))
            groups[count++] = group->gr_gid;
    }
    if (count == before)
        return true;
    if (setgroups(count, groups) == 0)
        return true;
    pam_syslog(pamh, LOG_ERR, "cannot join unixGroups: %s", strerror(errno));
    return false;
}

/* Adds the local groups in a frame's list to this process. A group that does not exist is logged and skipped. */
static bool join_groups(pam_handle_t *pamh, struct bytes names)
{
    if (names.size == 0)
        return true;

    int count = getgroups(0, NULL);
    if (count < 0)
        return false;

    /* NOLINTNEXTLINE(clang-analyzer-optin.taint.TaintedAlloc): the kernel limits the count */
    gid_t *groups = calloc((size_t)count + names.size, sizeof(*groups));
    bool joined = false;
    if (groups && getgroups(count, groups) == count)
        joined = add_groups(pamh, groups, (size_t)count, names);
    free(groups);
    return joined;
}

/* Learning how the stack ended */

static void stop_waiting(const struct waiter *waiter)
{
    if (waiting != waiter)
        return;
    waiting = waiter->outer;
    pam_set_item(waiter->pamh, PAM_FAIL_DELAY, waiter->previous.item);
}

static void stack_ended(int status, unsigned microseconds, void *data)
{
    const struct waiter *waiter = waiting;

    if (waiter) {
        stop_waiting(waiter);
        waiter->function(waiter->pamh, status == PAM_SUCCESS, waiter->context);
    }

    /* Do what libpam would have done, had the module not borrowed the item. */
    if (waiter && waiter->previous.call)
        waiter->previous.call(status, microseconds, data);
    else if (status != PAM_SUCCESS)
        clock_sleep_ms(microseconds / 1000);
}

static void release_waiter(pam_handle_t *pamh, void *waiter, int status)
{
    (void)pamh;
    (void)status;
    stop_waiting(waiter);
    free(waiter);
}

/* Has `function` called when this pam_authenticate() ends. False for lack of memory. */
static bool await_stack_result(pam_handle_t *pamh, stack_result_function *function, void *context)
{
    struct waiter *waiter = malloc(sizeof(*waiter));

    if (!waiter || pam_set_data(pamh, WAITER_DATA, waiter, release_waiter) != PAM_SUCCESS) {
        free(waiter);
        return false;
    }
    *waiter = (struct waiter){.pamh = pamh, .function = function, .context = context, .outer = waiting};
    pam_get_item(pamh, PAM_FAIL_DELAY, &waiter->previous.item);
    pam_set_item(pamh, PAM_FAIL_DELAY, (union delay_function){.call = stack_ended}.item);
    waiting = waiter;
    return true;
}

/* Undoes await_stack_result(), if the stack has not ended yet. */
static void cancel_stack_result(pam_handle_t *pamh)
{
    const void *waiter = NULL;

    if (pam_get_data(pamh, WAITER_DATA, &waiter) == PAM_SUCCESS && waiter)
        stop_waiting(waiter);
}

/* The grant */

/* Replaces the handle's grant with a copy of this frame. */
static struct grant *store_grant(pam_handle_t *pamh, const struct frame *frame, bool confirmed)
{
    size_t size = frame_encode(frame, NULL);
    struct grant *grant = malloc(sizeof(*grant) + size);

    if (!grant || pam_set_data(pamh, GRANT_DATA, grant, data_free) != PAM_SUCCESS) {
        free(grant);
        return NULL;
    }
    *grant = (struct grant){.confirmed = confirmed, .size = size};
    frame_encode(frame, grant->encoded);
    frame_decode((struct bytes){.data = grant->encoded, .size = size}, &grant->frame);
    return grant;
}

/* The handle's grant, if it has taken effect. */
static struct grant *confirmed_grant(const pam_handle_t *pamh)
{
    struct grant *grant = NULL;

    pam_get_data(pamh, GRANT_DATA, (const void **)&grant);
    if (!grant || !grant->confirmed)
        return NULL;
    return grant;
}

/* libpam logs an error if it is asked to remove a variable that is not set. */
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
    for (size_t i = 0; i < COUNT(variables); i++)
        if (!environment_set(pamh, variables[i].name, grant->frame.field[variables[i].tag].data))
            return false;
    return true;
}

static struct attempt grant_attempt(pam_handle_t *pamh, const struct grant *grant)
{
    const struct bytes *field = grant->frame.field;

    return (struct attempt){.pamh = pamh,
                            .options = {.config = field[REQUEST_CONFIG].data, .helper = field[REQUEST_HELPER].data},
                            .account = field[REQUEST_ACCOUNT].data,
                            .service = field[REQUEST_SERVICE].data,
                            .rhost = field[REQUEST_RHOST].data};
}

static void on_stack_result(pam_handle_t *pamh, bool succeeded, void *context)
{
    struct grant *grant = context;
    const struct attempt attempt = grant_attempt(pamh, grant);
    const struct bytes new_account = grant->frame.field[REPLY_NEW_ACCOUNT];

    if (succeeded && new_account.data)
        succeeded = new_account_create(&attempt, new_account);
    grant->confirmed = succeeded;
    if (grant->confirmed)
        handover_leave(pamh, (struct bytes){.data = grant->encoded, .size = grant->size});
    else
        remove_variables(pamh);
}

bool grant_prepare(const struct attempt *attempt, const struct verifier_reply *reply)
{
    struct frame frame = {.field = {
                              [REQUEST_CONFIG] = bytes_of(attempt->options.config),
                              [REQUEST_HELPER] = bytes_of(attempt->options.helper),
                              [REQUEST_ACCOUNT] = bytes_of(attempt->account),
                              [REQUEST_SERVICE] = bytes_of(attempt->service),
                              [REQUEST_RHOST] = bytes_of(attempt->rhost),
                          }};

    for (size_t i = 0; i < COUNT(saved_tags); i++)
        frame.field[saved_tags[i]] = reply->frame.field[saved_tags[i]];
    for (size_t i = 0; i < COUNT(variables); i++)
        frame.field[variables[i].tag] = reply->frame.field[variables[i].tag];

    struct grant *grant = store_grant(attempt->pamh, &frame, false);
    if (!grant || !set_variables(attempt->pamh, grant) || !await_stack_result(attempt->pamh, on_stack_result, grant)) {
        remove_variables(attempt->pamh);
        return false;
    }
    return true;
}

void grant_withdraw(pam_handle_t *pamh)
{
    struct grant *grant = confirmed_grant(pamh);

    if (grant)
        grant->confirmed = false;
    cancel_stack_result(pamh);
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

    if (!grant || !is_for_user(pamh, grant))
        return PAM_IGNORE;
    return PAM_SUCCESS;
}

static void take_handover(pam_handle_t *pamh)
{
    struct frame handed_over;

    if (frame_decode(handover_take(pamh), &handed_over))
        store_grant(pamh, &handed_over, true);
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
    /* This also removes whatever ~/.pam_environment wrote under these names. */
    remove_variables(pamh);

    const struct grant *grant = confirmed_grant(pamh);
    if (!grant)
        return PAM_IGNORE;
    if (!set_variables(pamh, grant))
        return PAM_CRED_ERR;
    if (flags & (int)PAM_DELETE_CRED)
        return PAM_SUCCESS;
    /* sudo has changed PAM_USER to its target by now, and the target must not get the caller's groups. */
    if (!is_for_user(pamh, grant))
        return PAM_SUCCESS;
    if (!join_groups(pamh, grant->frame.field[REPLY_GROUPS]))
        return PAM_CRED_ERR;
    return PAM_SUCCESS;
}
