/* Runs the fetch helper for one request, or keeps it for several. */
#include "common/https/helper.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/https/protocol.h"
#include "common/nolibs/clock.h"
#include "common/nolibs/verifier_protocol.h"
#include "common/util/file.h"
#include "common/util/safe_path.h"

/* What is said to the fetch helper, and what it answers: one frame each way, and then the end of the stream. */

enum {
    READ_BYTES = 16 * 1024
};

static void send_some(int fd, struct bytes *left)
{
    ssize_t sent = send(fd, left->data, left->size, MSG_NOSIGNAL | MSG_DONTWAIT);

    if (sent >= 0)
        *left = (struct bytes){.data = left->data + sent, .size = left->size - (size_t)sent};
    else if (errno != EAGAIN && errno != EINTR)
        left->size = 0;
}

/* False at the end of the stream. */
static bool receive_some(int fd, struct buffer *received)
{
    char piece[READ_BYTES];
    ssize_t got = read(fd, piece, sizeof(piece));

    if (got > 0)
        buffer_add(received, piece, (size_t)got);
    return got > 0 || (got < 0 && errno == EINTR);
}

const char *protocol_take_turn(int fd, struct bytes to_send, int64_t end_ms, struct frame *out)
{
    struct buffer received = {0};

    while (!frame_decode(buffer_bytes(&received), out)) {
        struct pollfd event = {.fd = fd, .events = POLLIN | (to_send.size ? POLLOUT : 0), .revents = 0};
        int64_t left_ms = end_ms - clock_steady_ms();

        /* What is there already is read even after the deadline: it may be this process that was held up. */
        if (poll(&event, 1, left_ms > 0 ? (int)left_ms : 0) <= 0 && left_ms <= 0)
            return SUBPROCESS_TIMED_OUT;
        if (event.revents & POLLOUT)
            send_some(fd, &to_send);
        if ((event.revents & ~POLLOUT) && !receive_some(fd, &received))
            return "ended without a complete reply";
        if (received.size > MAX_FRAME_BYTES)
            return "printed more than the limit of a reply";
    }
    return NULL;
}

#define INSTALLED LIBEXEC_DIR "/" HELPER_NAME

enum {
    GRACE_MS = 200 /* for the helper to report its own time-out */
};

static const char *chosen;

void helper_choose(const char *path)
{
    chosen = path;
}

/* Where the helper is if it has moved with this program, or NULL. */
static const char *near_path(void)
{
    const char *self = chosen ? NULL : file_own_program();

    if (self && text_ends(self, "/" VERIFIER_NAME))
        return file_beside(self, HELPER_NAME);
    return self && text_ends(LIBEXEC_DIR, "/libexec") ? file_beside(self, "../libexec/" HELPER_NAME) : NULL;
}

const char *helper_path(void)
{
    const char *near = near_path();
    char real[PATH_MAX];

    if (near && safe_path_check(IGNORE_ERROR, near, false) == PATH_SAFE && realpath(near, real))
        return xformat("%s", real);
    return chosen ? chosen : INSTALLED;
}

static bool has_time(struct error *error, const struct deadline *deadline)
{
    return clock_steady_ms() < deadline->end_ms ||
           FAIL(error, REASON_UNAVAILABLE, "timed out before the request could start");
}

static void add_common_fields(struct frame *request, const struct deadline *deadline)
{
    request->field[HELPER_VERSION] = bytes_of(PROTOCOL_VERSION);
    frame_set_number(request, HELPER_DEADLINE, deadline->end_ms);
}

static bool start(struct error *error, const char *path, const char *mode, struct subprocess *helper)
{
    char *const arguments[] = {(char *)path, (char *)mode, NULL}, *const environment[] = {NULL};
    int code = subprocess_start_isolated(helper, arguments, environment);

    if (!code)
        return true;

    const char *near = near_path();
    if (near && access(near, X_OK) == 0 && safe_path_check(error, near, false) == PATH_UNSAFE) {
        error->reason = REASON_UNAVAILABLE;
        error_prefix(error, "cannot start the helper");
        return false;
    }
    error_set(error, REASON_UNAVAILABLE, "cannot start the helper %s: %s", path, strerror(code));
    return ADVISE(error, "install it, or give its path with helper= or --helper");
}

static enum fault fault_in(struct error *error, const struct frame *reply)
{
    if (reply->field[HELPER_OWN_ERROR].data) {
        error_set(error, REASON_UNAVAILABLE, "the helper failed: %s", reply->field[HELPER_OWN_ERROR].data);
        return FAULT_HELPER;
    }
    if (!reply->field[HELPER_ERROR].data)
        return FAULT_NONE;
    error_set(error, REASON_UNAVAILABLE, "%s", reply->field[HELPER_ERROR].data);
    return FAULT_SERVER;
}

enum fault helper_call(struct error *error, const struct deadline *deadline, const char *mode, struct frame *request,
                       struct frame *reply)
{
    const char *path = helper_path();
    struct subprocess helper = {.deadline_ms = deadline->end_ms + GRACE_MS, .limit = MAX_FRAME_BYTES};

    add_common_fields(request, deadline);
    if (!has_time(error, deadline) || !start(error, path, mode, &helper) ||
        !frame_collect(error, xformat("the helper %s", path), &helper, request, reply))
        return FAULT_HELPER;
    return fault_in(error, reply);
}

enum fault helper_call_kept(struct error *error, const struct deadline *deadline, struct subprocess *kept,
                            const char *mode, struct frame *request, struct frame *reply)
{
    add_common_fields(request, deadline);
    request->field[HELPER_MODE] = bytes_of(mode);
    if (!has_time(error, deadline) || (!kept->pid && !start(error, helper_path(), MODE_KEPT, kept)))
        return FAULT_HELPER;

    const char *failure = protocol_take_turn(kept->fd, frame_bytes(request), deadline->end_ms + GRACE_MS, reply);
    if (failure)
        error_set(error, REASON_UNAVAILABLE, "the helper %s %s", helper_path(), failure);

    /* Otherwise a late reply could be taken for the reply to the next request. */
    enum fault fault = failure ? FAULT_HELPER : fault_in(error, reply);
    if (fault != FAULT_NONE)
        subprocess_end(kept);
    return fault;
}
