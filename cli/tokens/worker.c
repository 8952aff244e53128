#include "cli/tokens/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "cli/tokens/child.h"
#include "common/util/fields.h"

enum result_tag {
    RESULT_TOKEN,
    RESULT_KEY,
    RESULT_SIGN_IN,
    RESULT_EXPIRES,
    RESULT_IS_REUSABLE,
    RESULT_ERROR,
};

/* A group of its own lets it end all that a tool has started. But only the foreground group can read a terminal. */
static bool lead_own_group(void)
{
    int terminal = open("/dev/tty", O_RDONLY | O_NOCTTY);

    if (terminal < 0)
        return setpgid(0, 0) == 0;
    close(terminal);
    return false;
}

static _Noreturn void work(const struct profile *source, const char *host, int fd)
{
    /* In a session of its own, a renewal is finished even if whoever asked is killed. */
    bool leads_group = source->issuer_url ? setsid() >= 0 : lead_own_group();
    struct frame result = {0};
    struct obtained obtained;
    struct error error;

    if (token_source_get(&error, source, host, true, &obtained)) {
        result.field[RESULT_KEY] = bytes_of(obtained.key);
        result.field[RESULT_SIGN_IN] = bytes_of(obtained.sign_in);
        result.field[RESULT_TOKEN] = bytes_of(obtained.token);
        frame_set_number(&result, RESULT_EXPIRES, obtained.expires);
        frame_set_flag(&result, RESULT_IS_REUSABLE, obtained.is_reusable);
    } else {
        result.field[RESULT_ERROR] = bytes_of(error_message(&error));
    }
    if (leads_group && child_tool_was_ended())
        kill(0, SIGTERM);
    bytes_write(fd, frame_bytes(&result));
    _exit(0);
}

bool worker_start(struct error *error, const struct profile *source, const char *host, void (*prepare)(void),
                  struct worker *out)
{
    sigset_t all, before;
    int ends[2];

    if (pipe(ends) != 0)
        return FAIL(error, REASON_UNAVAILABLE, "cannot make a pipe: %s", strerror(errno));
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    *out = (struct worker){fork(), ends[0]};

    int code = errno;
    if (out->pid == 0)
        child_forget_command();
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (out->pid == 0) {
        close(ends[0]);
        if (prepare)
            prepare();
        work(source, host, ends[1]);
    }
    close(ends[1]);
    if (out->pid > 0)
        return true;
    close(ends[0]);
    return FAIL(error, REASON_UNAVAILABLE, "cannot start a process to get the token: %s", strerror(code));
}

bool worker_finish(struct error *error, const struct worker *worker, struct obtained *out)
{
    struct frame result;
    struct bytes bytes;
    bool is_whole = bytes_read(worker->fd, MAX_FRAME_BYTES, &bytes) && frame_decode(bytes, &result);

    close(worker->fd);
    if (!is_whole)
        return FAIL(error, REASON_UNAVAILABLE, "the process that gets the token was killed");
    if (!result.field[RESULT_TOKEN].data)
        return FAIL(error, REASON_UNAVAILABLE, "%s", result.field[RESULT_ERROR].data);
    *out = (struct obtained){
        .token = result.field[RESULT_TOKEN].data,
        .key = result.field[RESULT_KEY].data,
        .sign_in = result.field[RESULT_SIGN_IN].data,
        .expires = frame_number(&result, RESULT_EXPIRES),
        .is_reusable = result.field[RESULT_IS_REUSABLE].data != NULL,
    };
    return true;
}

/* Its pipe is open for as long as it runs. Once it has been reaped, its id may be another process's. */
void worker_interrupt(const struct worker *worker)
{
    if (poll(&(struct pollfd){worker->fd, POLLIN}, 1, 0) == 0)
        kill(worker->pid, SIGTERM);
}
