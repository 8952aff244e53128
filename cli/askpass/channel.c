/* How an askpass process reaches the `run` above it: a Unix socket. */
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

/* The strings in a query, in order. A change to these, or to a response, needs a new PROTOCOL_VERSION. */
enum {
    QUERY_ADDRESS,
    QUERY_FROM_SUDO,
    QUERY_HAS_TERMINAL,
    QUERY_PROMPT,
    QUERY_ASKER_ID,
    QUERY_ASKER_STARTED,
    QUERY_STRINGS,
};

static const char *const response_names[] = {
    [RESPONSE_NONE] = "none:", [RESPONSE_ANSWER] = "answer:", [RESPONSE_TERMINAL] = "terminal:"};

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
static void find_asker(int connection, struct process *asker)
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

    return directory ? xformat("%s/socket", directory) : NULL;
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

    out->listener = public_half ? with_flags(socket(AF_UNIX, SOCK_STREAM, 0), O_NONBLOCK) : -1;
    if (out->listener < 0)
        return FAIL(error, REASON_UNAVAILABLE, "cannot make a socket for askpass: %s", strerror(errno));
    out->address = xformat("%s:%s:" PROTOCOL_VERSION, public_half, base64url_random(RANDOM_BYTES));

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

static bool read_query(const char *address, int connection, struct query *out)
{
    const struct timeval timeout = {.tv_sec = QUERY_SECONDS};
    struct bytes packed;

    if (setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) != 0 ||
        !bytes_read(connection, MAX_FILE_BYTES, &packed))
        return false;

    const struct list strings = bytes_unpack(packed);
    if (strings.count != QUERY_STRINGS || strlen(strings.at[QUERY_ADDRESS]) != strlen(address) ||
        CRYPTO_memcmp(strings.at[QUERY_ADDRESS], address, strlen(address)) != 0)
        return false;
    *out = (struct query){.prompt = strings.at[QUERY_PROMPT],
                          .from_sudo = text_is(strings.at[QUERY_FROM_SUDO], "yes"),
                          .has_terminal = text_is(strings.at[QUERY_HAS_TERMINAL], "yes")};
    out->asker.id = (pid_t)strtol(strings.at[QUERY_ASKER_ID], NULL, 10);
    out->asker.started = strtoull(strings.at[QUERY_ASKER_STARTED], NULL, 10);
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
    const char *text = response.kind == RESPONSE_ANSWER ? response.text : "";

    bytes_write(connection, bytes_of(xformat("%s%s\n", response_names[response.kind], text)));
    shutdown(connection, SHUT_RDWR); /* a worker may have a copy of it */
    close(connection);
}

/* Sends the request, and reads the whole reply. */
static bool exchange(int connection, const char *address, struct bytes request, struct bytes *reply)
{
    const struct sockaddr_un name = socket_name(address);

    if (connect(connection, (const struct sockaddr *)&name, sizeof(name)) != 0 || !is_own_peer(connection))
        return false;
    if (!bytes_write(connection, request) || shutdown(connection, SHUT_WR) != 0)
        return false;
    return bytes_read(connection, MAX_FILE_BYTES, reply) && text_ends(reply->data, "\n");
}

bool channel_ask(struct error *error, const char *address, const struct query *query, struct response *out)
{
    const struct list pieces = text_split(address, ":");

    if (!protocol_is_ours(pieces.count > 2 ? pieces.at[2] : NULL)) {
        error_set(error, REASON_UNAVAILABLE,
                  "the `pam-k8s-oidc run` that started this command is from another release than is installed now");
        return ADVISE(error, "restart it");
    }

    const void *strings[] = {
        [QUERY_ADDRESS] = address,
        [QUERY_FROM_SUDO] = query->from_sudo ? "yes" : "no",
        [QUERY_HAS_TERMINAL] = query->has_terminal ? "yes" : "no",
        [QUERY_PROMPT] = query->prompt,
        [QUERY_ASKER_ID] = xformat("%d", query->asker.id),
        [QUERY_ASKER_STARTED] = xformat("%llu", query->asker.started),
    };
    const struct bytes request = bytes_pack(&(struct list){.at = strings, .count = COUNT(strings), .capacity = 0});
    int connection = socket(AF_UNIX, SOCK_STREAM, 0);
    struct bytes reply;
    bool ok = connection >= 0 && exchange(connection, address, request, &reply);

    if (connection >= 0)
        close(connection);
    for (unsigned kind = 0; ok && kind < COUNT(response_names); kind++) {
        const char *text = text_after(reply.data, response_names[kind]);

        if (text) {
            *out = (struct response){.kind = kind, .text = text_trim(text)};
            return true;
        }
    }
    return FAIL(error, REASON_UNAVAILABLE,
                "the `pam-k8s-oidc run` that started this command has ended, or is another user's");
}
