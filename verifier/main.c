/*
 * pam-k8s-oidc-verify: decides one login for the module, so that the application loads no parser and no cryptography.
 * It is not setuid, so it can do nothing that its caller could not. One request comes on standard input, and one
 * reply goes to standard output.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/https/helper.h"
#include "common/nolibs/subprocess.h"
#include "common/util/privileges.h"
#include "common/util/worker.h"
#include "host/decision/decide.h"
#include "verifier/verifier.h"

enum {
    LOCAL_WORK_MS = 3000 /* for passwd and the disk, even if the network has used all of `timeout` */
};

static const struct task_kind {
    const char *name;
    bool (*run)(struct error *, struct task *);
    bool needs_no_config; /* a session must be recorded even if the config has just been broken */
} tasks[] = {
    {TASK_DECIDE, verify_decide},
    {TASK_USE_SESSION, verify_use_session},
    {TASK_LOOK_UP, verify_look_up},
    {TASK_BROWSER_START, verify_browser_start},
    {TASK_BROWSER_WAIT, verify_browser_wait},
    {TASK_CREATE_ACCOUNT, verify_create_account},
    {TASK_OPEN_SESSION, verify_open_session, true},
    {TASK_CLOSE_SESSION, verify_close_session, true},
};

void verify_announce(int64_t end_ms)
{
    char notice[DEADLINE_NOTICE_BYTES] = {DEADLINE_NOTICE};
    static int64_t announced_ms;

    if (end_ms == announced_ms)
        return;
    announced_ms = end_ms;
    memcpy(notice + 1, &end_ms, sizeof(end_ms));
    bytes_write(STDOUT_FILENO, (struct bytes){.data = notice, .size = sizeof(notice)});
}

/* Under sudo and su, this process starts with the real ids and the resource limits of whoever ran them. */
static bool leave_caller(struct error *error)
{
    if (!privileges_drop_caller())
        return FAIL(error, REASON_UNAVAILABLE,
                    "the verifier cannot change its user, which takes CAP_SETUID and CAP_SETGID: %s", strerror(errno));
    privileges_lift_limits();
    prctl(PR_SET_DUMPABLE, 0);        /* no token in a core file */
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* no browser sign-in goes on after its connection has ended */
    signal(SIGXFSZ, SIG_IGN);
    return true;
}

/* Reads the request, and loads the config. */
static bool prepare(struct error *error, struct task *task, bool needs_no_config)
{
    const struct bytes *field = task->request.field;
    bool left_caller = leave_caller(error);
    bool is_whole = worker_read_request(&task->request);

    if (is_whole && !protocol_is_ours(field[REQUEST_VERSION].data)) {
        error_set(error, REASON_UNAVAILABLE,
                  "the application has loaded a module of another release than the verifier");
        return ADVISE(error, "restart the application");
    }
    if (!is_whole || !field[REQUEST_CONFIG].data || !field[REQUEST_ACCOUNT].data || !field[REQUEST_SERVICE].data)
        return FAIL(error, REASON_UNAVAILABLE, "the verifier's request is not complete");
    if (!left_caller)
        return false;
    helper_choose(field[REQUEST_HELPER].data);
    task->trace.enabled = field[REQUEST_DEBUG].data;
    if (needs_no_config)
        return true;

    task->config = config_load(error, field[REQUEST_CONFIG].data, verify_announce);
    if (!task->config)
        return false;
    if (field[REQUEST_FROM_BROWSER].data)
        task->deadline = deadline_with_retry(task->config->timeout * 1000, RETRY_429_AND_5XX);
    else
        task->deadline = deadline_with_retry(task->config->timeout * 1000, RETRY_429);
    verify_announce(task->deadline.end_ms + LOCAL_WORK_MS);
    frame_set_flag(&task->reply, REPLY_HAS_CONFIG, true);
    if (field[REQUEST_FROM_SSHD].data)
        frame_set_flag(&task->reply, REPLY_MAY_OPEN,
                       decide_may_open(task->config, field[REQUEST_ACCOUNT].data, field[REQUEST_SERVICE].data));
    return true;
}

static void reply_with_failure(struct task *task, struct error *error)
{
    struct bytes *field = task->reply.field;

    if (error->reason == REASON_OK)
        error_set(error, REASON_UNAVAILABLE, "the verifier failed without a reason");
    if (error->reason == REASON_BINDING && !task->request.field[REQUEST_VERSION].data) {
        error->reason = REASON_UNAVAILABLE; /* 0.2.0's module would drop a reply with a reason that it does not know */
        error_prefix(error, "restart the application, whose module is too old to log the reason \"binding\"");
    }
    field[REPLY_REASON] = bytes_of(reason_name(error->reason));
    field[REPLY_DETAIL] = bytes_of(error_message(error));
    if (!field[REPLY_MESSAGE].data && (error->reason == REASON_UNAVAILABLE || error->reason == REASON_CONFIG))
        field[REPLY_MESSAGE] = bytes_of(CANNOT_CHECK);
}

static void reply_with_trace(struct task *task)
{
    struct list trace = {0};

    FOR_EACH (const struct step *step, &task->trace.steps) {
        list_add(&trace, step->name);
        list_add(&trace, xformat("%.*s", MAX_TRACE_BYTES, error_message(&step->outcome)));
    }
    task->reply.field[REPLY_TRACE] = bytes_pack(&trace);
}

static const struct task_kind *find_task(int argc, char **argv)
{
    if (argc != 2)
        return NULL;
    for (size_t i = 0; i < COUNT(tasks); i++)
        if (text_is(argv[1], tasks[i].name))
            return &tasks[i];
    return NULL;
}

int main(int argc, char **argv)
{
    struct error error = {.reason = REASON_UNAVAILABLE, .detail = ""};
    struct task task = {.caller = getuid()};
    const struct task_kind *kind = find_task(argc, argv);

    if (!kind) {
        fputs("pam-k8s-oidc-verify is started by pam_k8s_oidc.so. To try a token, use: pam-k8s-oidc explain\n", stderr);
        return 2;
    }

    subprocess_close_inherited();
    if (prepare(&error, &task, kind->needs_no_config) && kind->run(&error, &task))
        task.reply.field[REPLY_REASON] = bytes_of(reason_name(REASON_OK));
    else
        reply_with_failure(&task, &error);
    reply_with_trace(&task);

    bool sent = bytes_write(STDOUT_FILENO, frame_bytes(&task.reply));
    shutdown(STDOUT_FILENO, SHUT_WR);
    _exit(sent ? 0 : 1);
}
