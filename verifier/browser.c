/* The two tasks of browser sign-in. No process waits between them, while the person reads the prompt. */
#include "host/issuer/device.h"
#include "verifier/verifier.h"

static const struct source *find_issuer(struct error *error, struct task *task)
{
    const char *name = task->request.field[REQUEST_DEVICE].data;
    const struct source *source = device_source(error, task->config, name ? name : "");

    task->reply.field[REPLY_SOURCE] = bytes_of(source ? source->name : NULL);
    return source;
}

bool verify_browser_start(struct error *error, struct task *task)
{
    const struct source *source = find_issuer(error, task);
    struct bytes *field = task->reply.field;
    struct device_grant grant;

    verify_announce(clock_steady_ms() + 3 * task->deadline.timeout_ms); /* discovery, the code, and its picture */
    if (!source || !device_begin(error, task->config, source, &grant))
        return false;
    field[REPLY_LINK] = bytes_of(grant.link);
    field[REPLY_USER_CODE] = bytes_of(grant.user_code);
    field[REPLY_QR_CODE] = bytes_of(source->device_flow->qr_code ? device_qr_code(&grant) : NULL);
    field[REPLY_DEVICE_CODE] = device_save(&grant);
    return true;
}

bool verify_browser_wait(struct error *error, struct task *task)
{
    const struct source *source = find_issuer(error, task);
    struct device_grant grant;

    if (!source || !device_resume(error, task->config, source, task->request.field[REQUEST_DEVICE_CODE], &grant))
        return false;
    verify_announce(clock_steady_ms() + DEVICE_WAIT_MS + grant.timeout_ms);

    const char *token = device_wait(error, &grant);
    task->reply.field[REPLY_TOKEN] = bytes_of(token);
    if (!token && error->reason != REASON_UNAVAILABLE)
        task->reply.field[REPLY_MESSAGE] = bytes_of(error_message(error));
    return token != NULL;
}
