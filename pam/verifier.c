/*
 * Finds and calls the verifier. Every call gives a reply: if the process cannot start, crashes, takes too long or
 * sends nonsense, the module makes a refusal in its place.
 */
#include <dlfcn.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "common/nolibs/bounds.h"
#include "common/nolibs/clock.h"
#include "common/nolibs/locate.h"
#include "common/nolibs/verifier_protocol.h"
#include "pam/internal.h"

enum {
    FIRST_NOTICE_MS = 5000,                      /* the deadline until the verifier has announced its own */
    GRACE_MS = 400,                              /* for the verifier to report its own time-out */
    LONGEST_MS = 4 * MAX_TIMEOUT_SECONDS * 1000, /* a notice that asks for more ends the call at once */
};

/* The only variables that the verifier gets from the application's environment. */
static const char *const inherited[] = {
    "KUBECONFIG=", "KUBERNETES_SERVICE_HOST=", "KUBERNETES_SERVICE_PORT=", "OPENSSL_CONF=", "OPENSSL_MODULES="};

const char *reply_text(const struct verifier_reply *reply, enum verifier_tag tag)
{
    return reply->frame.field[tag].data;
}

void reply_forget(struct verifier_reply *reply)
{
    subprocess_end(&reply->verifier);
    *reply = (struct verifier_reply){0};
}

void reply_refuse(struct verifier_reply *reply, enum reason reason, const char *format, ...)
{
    va_list args;

    reply_forget(reply);
    va_start(args, format);
    vsnprintf(reply->detail, sizeof(reply->detail), format, args);
    va_end(args);
    reply->reason = reason;
    reply->frame.field[REPLY_DETAIL] = bytes_of(reply->detail);
    if (reason == REASON_UNAVAILABLE || reason == REASON_CONFIG)
        reply->frame.field[REPLY_MESSAGE] = bytes_of(CANNOT_CHECK); /* the detail is for the administrator only */
    else
        reply->frame.field[REPLY_MESSAGE] = bytes_of(reply->detail);
}

/* The size of the deadline notices at the start of the output. */
static size_t notices_size(const struct subprocess *verifier)
{
    size_t size = 0;

    for (int count = 0; count < MAX_DEADLINE_NOTICES; count++)
        if (size + DEADLINE_NOTICE_BYTES <= verifier->size && verifier->output[size] == DEADLINE_NOTICE)
            size += DEADLINE_NOTICE_BYTES;
    return size;
}

/* Moves the deadline to the time in the latest notice. */
static void follow_notices(struct subprocess *verifier)
{
    size_t size = notices_size(verifier);
    int64_t end_ms;

    if (size == 0)
        return;
    memcpy(&end_ms, verifier->output + size - sizeof(end_ms), sizeof(end_ms));
    if (end_ms > clock_steady_ms() + LONGEST_MS)
        verifier->deadline_ms = 0;
    else
        verifier->deadline_ms = end_ms + GRACE_MS;
}

/* subprocess_collect() calls this while it waits. `verifier` is always a member of a struct verifier_reply. */
static void watch(struct subprocess *verifier)
{
    const struct verifier_reply *reply = (const void *)((char *)verifier - offsetof(struct verifier_reply, verifier));

    follow_notices(verifier);
    if (reply->hangup && hangup_cause(reply->hangup))
        verifier->deadline_ms = 0;
}

/* Under sudo and su the environment is the caller's, so none of it is passed on. Returns 0 or an errno value. */
static int start(const char *path, const char *task, struct subprocess *verifier)
{
    char *const arguments[] = {(char *)path, (char *)task, NULL};
    char *environment[COUNT(inherited) + 1] = {0};
    size_t count = 0;

    for (char **variable = environ; variable && *variable && !getauxval(AT_SECURE); variable++)
        for (size_t i = 0; i < COUNT(inherited) && count < COUNT(inherited); i++)
            if (text_after(*variable, inherited[i]))
                environment[count++] = *variable;
    *verifier = (struct subprocess){
        .deadline_ms = clock_steady_ms() + FIRST_NOTICE_MS, .limit = MAX_FRAME_BYTES, .watch = watch};
    return subprocess_start_isolated(verifier, arguments, environment);
}

static bool is_decision(const char *task)
{
    return text_is(task, TASK_DECIDE) || text_is(task, TASK_USE_SESSION);
}

static bool names_an_identity(const struct bytes *field)
{
    return field[REPLY_VERIFIED].data && field[REPLY_SOURCE].size && field[REPLY_USERNAME].size &&
           field[REPLY_ROLES].size;
}

/* Returns what is wrong with the verifier's output, or NULL. */
static const char *read_reply(const char *task, struct verifier_reply *reply)
{
    const struct subprocess *verifier = &reply->verifier;
    size_t skipped = notices_size(verifier);
    const struct bytes encoded = {.data = verifier->output + skipped, .size = verifier->size - skipped};

    if (!frame_decode(encoded, &reply->frame))
        return "ended without a complete reply; it may have crashed or run out of memory";

    const char *reason = reply_text(reply, REPLY_REASON);
    reply->reason = reason_by_name(reason);
    if (!text_is(reason_name(reply->reason), reason))
        return "gave a reply without a known reason; after an upgrade, restart the application";
    if (reply->reason == REASON_OK && is_decision(task) && !names_an_identity(reply->frame.field))
        return "allowed a login without saying whose";
    return NULL;
}

static const char *locate_verifier(const char *helper, char buffer[PATH_MAX])
{
    struct locate_from from = {.helper = helper, .installed_in = PAM_DIR};
    Dl_info loaded;

    if (dladdr(inherited, &loaded))
        from.self = loaded.dli_fname;
    return locate_program(from, VERIFIER_NAME, buffer);
}

static void exchange(const char *path, const char *task, struct bytes request, struct verifier_reply *reply)
{
    struct subprocess_failure outcome;
    int code = start(path, task, &reply->verifier);

    if (code) {
        reply_refuse(reply, REASON_UNAVAILABLE, "cannot start the verifier %s: %s; install it there", path,
                     strerror(code));
        return;
    }

    const char *failure = subprocess_collect(&reply->verifier, request, &outcome);
    /* After a decision, the verifier ends while the audit line is written. After other tasks, a prompt may follow. */
    if (!text_is(task, TASK_DECIDE))
        subprocess_stop(&reply->verifier);
    if (!failure)
        failure = read_reply(task, reply);
    if (failure)
        reply_refuse(reply, REASON_UNAVAILABLE, "the verifier %s %s", path, failure);
}

/* A flag is an empty field that is present or absent. */
static struct bytes flag(bool is_set)
{
    return bytes_of(is_set ? "" : NULL);
}

void verifier_call_until(const struct attempt *attempt, const char *task, struct frame *request,
                         const struct hangup *hangup, struct verifier_reply *reply)
{
    const struct options *options = &attempt->options;
    char path[PATH_MAX];

    if (options->bad_argument) {
        reply_refuse(
            reply, REASON_CONFIG,
            "the module argument \"%s\" is unknown, or its path is not absolute; use config=/PATH, "
            "helper=/PATH, device=ISSUER, require_group=GROUPS, debug, use_session, use_first_pass or try_first_pass",
            options->bad_argument);
        return;
    }
    request->field[REQUEST_VERSION] = bytes_of(PROTOCOL_VERSION);
    request->field[REQUEST_CONFIG] = bytes_of(options->config);
    request->field[REQUEST_HELPER] = bytes_of(options->helper);
    request->field[REQUEST_DEVICE] = bytes_of(options->device);
    request->field[REQUEST_GROUPS] = bytes_of(options->require_group);
    request->field[REQUEST_DEBUG] = flag(options->debug);
    request->field[REQUEST_ACCOUNT] = bytes_of(attempt->account);
    request->field[REQUEST_SERVICE] = bytes_of(attempt->service);
    request->field[REQUEST_FROM_SSHD] = flag(attempt->from_sshd);
    request->field[REQUEST_RHOST] = bytes_of(attempt->rhost);
    request->field[REQUEST_SSH_CONNECTION] = bytes_of(attempt->ssh_connection);

    size_t size = frame_encode(request, NULL);
    char *encoded = malloc(size);
    if (!encoded) {
        reply_refuse(reply, REASON_UNAVAILABLE, "out of memory");
        return;
    }
    frame_encode(request, encoded);
    reply_forget(reply); /* only now, because the request may point into the old reply */
    reply->hangup = hangup;
    exchange(locate_verifier(options->helper, path), task, (struct bytes){.data = encoded, .size = size}, reply);
    explicit_bzero(encoded, size);
    free(encoded);
}

void verifier_call(const struct attempt *attempt, const char *task, struct frame *request, struct verifier_reply *reply)
{
    verifier_call_until(attempt, task, request, NULL, reply);
}

void verifier_decide(const struct attempt *attempt, const char *token, size_t cut_at, struct verifier_reply *reply)
{
    char number[32];

    snprintf(number, sizeof(number), "%zu", cut_at);

    struct frame request = {.field = {[REQUEST_TOKEN] = bytes_of(token), [REQUEST_CUT_AT] = bytes_of(number)}};
    verifier_call(attempt, TASK_DECIDE, &request, reply);
}
