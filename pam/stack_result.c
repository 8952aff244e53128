#include "pam/stack_result.h"

#include <stdlib.h>

#include "common/nolibs/clock.h"
#include "common/nolibs/portable.h"

#define DATA_NAME "pam_k8s_oidc.stack_result"

/* libpam passes this function as an object pointer. */
union delay_function {
    void (*call)(int status, unsigned microseconds, void *data);
    const void *item;
};

struct waiter {
    pam_handle_t *pamh;
    stack_result_function *function;
    void *context;
    union delay_function previous;
    struct waiter *outer; /* of a stack that is running this one from within a module */
};

/* The function is not given the handle, but it runs on this thread. */
static _Thread_local struct waiter *waiting STATIC_TLS;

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

    /* What libpam would have done without us. */
    if (waiter && waiter->previous.call)
        waiter->previous.call(status, microseconds, data);
    else if (status != PAM_SUCCESS)
        clock_sleep_ms(microseconds / 1000);
}

static void release(pam_handle_t *pamh, void *waiter, int status)
{
    (void)pamh;
    (void)status;
    stop_waiting(waiter);
    free(waiter);
}

bool stack_result_await(pam_handle_t *pamh, stack_result_function *function, void *context)
{
    struct waiter *waiter = malloc(sizeof(*waiter));

    if (!waiter || pam_set_data(pamh, DATA_NAME, waiter, release) != PAM_SUCCESS) {
        free(waiter);
        return false;
    }
    *waiter = (struct waiter){pamh, function, context, .outer = waiting};
    pam_get_item(pamh, PAM_FAIL_DELAY, &waiter->previous.item);
    pam_set_item(pamh, PAM_FAIL_DELAY, (union delay_function){stack_ended}.item);
    waiting = waiter;
    return true;
}

void stack_result_cancel(pam_handle_t *pamh)
{
    const void *waiter = NULL;

    if (pam_get_data(pamh, DATA_NAME, &waiter) == PAM_SUCCESS && waiter)
        stop_waiting(waiter);
}
