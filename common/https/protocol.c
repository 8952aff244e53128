#include "common/https/protocol.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/nolibs/clock.h"

enum {
    READ_BYTES = 16 * 1024
};

static void send_some(int fd, struct bytes *left)
{
    ssize_t sent = send(fd, left->data, left->size, MSG_NOSIGNAL | MSG_DONTWAIT);

    if (sent >= 0)
        *left = (struct bytes){left->data + sent, left->size - (size_t)sent};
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
        struct pollfd event = {fd, POLLIN | (to_send.size ? POLLOUT : 0), 0};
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
