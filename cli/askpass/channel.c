/* How an askpass process reaches the `run` above it: one frame each way over a Unix socket. */
#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include "cli/askpass/askpass.h"
#include "common/nolibs/bounds.h"
#include "common/nolibs/frame.h"
#include "common/util/text.h"

enum {
    RANDOM_BYTES = 18,
    QUERY_SECONDS = 5, /* for the rest of a query that has begun, so that a stopped askpass blocks no one */
};

/*
 * After an upgrade, an old `run` starts the new askpass. So the address ends in this version, which must change if
 * either end would misread the other. The address of release 0.2.0 has no version.
 */
#define CHANNEL_VERSION "2"

enum query_tag {
    QUERY_ADDRESS,
    QUERY_FROM_SUDO,
    QUERY_HAS_TERMINAL,
    QUERY_PROMPT,
    QUERY_ASKER_ID,
    QUERY_ASKER_STARTED,
};

enum response_tag {
    RESPONSE_TAG_KIND,
    RESPONSE_TAG_TEXT,
};

#ifdef __linux__
enum {
    NAME_START = 1 /* a name that follows a NUL is abstract */
};

static const char *make_name(void)
{
    return xformat("pam-k8s-oidc-%s", base64url_random(RANDOM_BYTES));
}

static void remove_name(const char *name)
{
    (void)name;
}

static bool is_own_peer(int connection)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

/* The askpass may be in a PID namespace of its own, where its parent has another id. */
static void find_asker(int connection, struct process_info *asker)
{
    struct ucred peer = {0};
    socklen_t size = sizeof(peer);

    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size);

    pid_t parent = process_find(peer.pid).parent;
    if (parent)
        *asker = process_find(parent);
}
#else
enum {
    NAME_START = 0
};

static const char *make_name(void)
{
    const char *directory = mkdtemp((char *)xformat("/tmp/pam-k8s-oidc-XXXXXX"));

    if (!directory)
        return NULL;
    return xformat("%s/socket", directory);
}

static void remove_name(const char *name)
{
    unlink(name);
    rmdir(text_slice(name, strlen(name) - strlen("/socket")));
}

static bool is_own_peer(int connection)
{
    uid_t user;
    gid_t group;

    return getpeereid(connection, &user, &group) == 0 && user == geteuid();
}
#endif

static struct sockaddr_un socket_name(const char *address)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    size_t size = strcspn(address, ":");

    if (size < sizeof(name.sun_path))
        memcpy(name.sun_path + NAME_START, address, size);
    return name;
}

static int with_flags(int fd, int status_flags)
{
    if (fd >= 0) {
        fcntl(fd, F_SETFD, FD_CLOEXEC);
        fcntl(fd, F_SETFL, status_flags);
    }
    return fd;
}

bool channel_listen(struct error *error, struct channel *out)
{
    const char *public_half = make_name();

    out->listener = -1;
    if (public_half)
        out->listener = with_flags(socket(AF_UNIX, SOCK_STREAM, 0), O_NONBLOCK);
    if (out->listener < 0)
        return FAIL(error, REASON_UNAVAILABLE, "cannot make a socket for askpass: %s", strerror(errno));
    out->address = xformat("%s:%s:" CHANNEL_VERSION, public_half, base64url_random(RANDOM_BYTES));

    const struct sockaddr_un name = socket_name(out->address);
    if (bind(out->listener, (const struct sockaddr *)&name, sizeof(name)) != 0 || listen(out->listener, SOMAXCONN) != 0)
        return FAIL(error, REASON_UNAVAILABLE, "cannot make a socket for askpass: %s", strerror(errno));
    return true;
}

void channel_close(const struct channel *channel)
{
    close(channel->listener);
    remove_name(text_slice(channel->address, strcspn(channel->address, ":")));
}

/* Reads until the other end stops writing. */
static bool read_frame(int connection, struct frame *out)
{
    struct bytes input;

    if (!bytes_read(connection, MAX_FILE_BYTES, &input))
        return false;
    return frame_decode(input, out);
}

static bool read_query(const char *address, int connection, struct query *out)
{
    const struct timeval timeout = {.tv_sec = QUERY_SECONDS};
    struct frame frame;

    if (setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) != 0)
        return false;
    if (!read_frame(connection, &frame) || !frame.field[QUERY_PROMPT].data)
        return false;

    const struct bytes sent = frame.field[QUERY_ADDRESS]; /* holds the secret */
    if (sent.size != strlen(address) || CRYPTO_memcmp(sent.data, address, sent.size) != 0)
        return false;
    *out = (struct query){
        .prompt = frame.field[QUERY_PROMPT].data,
        .from_sudo = frame.field[QUERY_FROM_SUDO].data != NULL,
        .has_terminal = frame.field[QUERY_HAS_TERMINAL].data != NULL,
        .asker = {.id = (pid_t)frame_number(&frame, QUERY_ASKER_ID),
                  .started = frame_number(&frame, QUERY_ASKER_STARTED)},
    };
#ifdef __linux__
    find_asker(connection, &out->asker);
#endif
    return true;
}

int channel_accept(const struct channel *channel)
{
    int connection = with_flags(accept(channel->listener, NULL, NULL), 0);

    if (connection < 0 || is_own_peer(connection))
        return connection;
    close(connection);
    return -1;
}

bool channel_read(const struct channel *channel, int connection, struct query *out)
{
    if (read_query(channel->address, connection, out))
        return true;
    shutdown(connection, SHUT_RDWR);
    close(connection);
    return false;
}

void channel_respond(int connection, struct response response)
{
    struct frame frame = {.field = {[RESPONSE_TAG_TEXT] = bytes_of(response.text)}};

    frame_set_number(&frame, RESPONSE_TAG_KIND, response.kind);
    bytes_write(connection, frame_bytes(&frame));
    shutdown(connection, SHUT_RDWR); /* a worker may have a copy of the connection */
    close(connection);
}

static struct bytes encode_query(const char *address, const struct query *query)
{
    struct frame frame = {.field = {[QUERY_ADDRESS] = bytes_of(address), [QUERY_PROMPT] = bytes_of(query->prompt)}};

    frame_set_flag(&frame, QUERY_FROM_SUDO, query->from_sudo);
    frame_set_flag(&frame, QUERY_HAS_TERMINAL, query->has_terminal);
    frame_set_number(&frame, QUERY_ASKER_ID, query->asker.id);
    frame_set_number(&frame, QUERY_ASKER_STARTED, query->asker.started);
    return frame_bytes(&frame);
}

/* It connects before it checks the version, because a `run` that has ended needs no restart. */
static enum channel_result exchange(int connection, const char *address, const struct query *query,
                                    struct response *out)
{
    const struct sockaddr_un name = socket_name(address);
    struct frame reply;

    if (connect(connection, (const struct sockaddr *)&name, sizeof(name)) != 0 || !is_own_peer(connection))
        return CHANNEL_CLOSED;
    if (!text_ends(address, ":" CHANNEL_VERSION))
        return CHANNEL_OTHER_RELEASE;
    if (!bytes_write(connection, encode_query(address, query)) || shutdown(connection, SHUT_WR) != 0)
        return CHANNEL_CLOSED;
    if (!read_frame(connection, &reply))
        return CHANNEL_CLOSED;
    *out = (struct response){.kind = (enum response_kind)frame_number(&reply, RESPONSE_TAG_KIND),
                             .text = reply.field[RESPONSE_TAG_TEXT].data};
    return CHANNEL_ANSWERED;
}

enum channel_result channel_ask(struct error *error, const char *address, const struct query *query,
                                struct response *out)
{
    int connection = socket(AF_UNIX, SOCK_STREAM, 0);
    enum channel_result result = CHANNEL_CLOSED;

    if (connection >= 0) {
        result = exchange(connection, address, query, out);
        close(connection);
    }
    if (result == CHANNEL_OTHER_RELEASE) {
        error_set(error, REASON_UNAVAILABLE,
                  "the `pam-k8s-oidc run` that started this command is from another release than is installed now");
        error_advise(error, "restart it");
    } else if (result == CHANNEL_CLOSED) {
        error_set(error, REASON_UNAVAILABLE,
                  "the `pam-k8s-oidc run` that started this command has ended, or is another user's");
    }
    return result;
}
