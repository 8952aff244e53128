/* Takes the browser's redirect on loopback (RFC 8252). */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/tokens/sign_in.h"
#include "common/nolibs/clock.h"
#include "common/util/text.h"

enum {
    WAIT_MINUTES = 10,
    LISTENERS = 2,
    MAX_LINE_BYTES = 4096,         /* of a terminal */
    MAX_CONNECTIONS = 16,          /* one more replaces another */
    MAX_REQUEST_BYTES = 64 * 1024, /* the browser adds the cookies of every other program on localhost */
};

#ifdef __linux__
enum {
    TRIES = 3 /* the kernel may skip a row while other sockets come and go */
};

/* Of /proc/net/tcp, which tells who is at the other end of a loopback connection. */
enum tcp_column {
    COLUMN_UID = 7,
    COLUMN_INODE = 9
};

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* An address as /proc/net/tcp has it. An IPv6 socket can connect to an IPv4 address too. */
static const char *spell(const union address *address, bool as_v6)
{
    uint32_t words[4] = {0, 0, htonl(0xffff), address->v4.sin_addr.s_addr};
    unsigned port = ntohs(address->v4.sin_port); /* in the same place for both families */

    if (address->any.sa_family == AF_INET6)
        memcpy(words, &address->v6.sin6_addr, sizeof(words));
    if (as_v6)
        return xformat("%08X%08X%08X%08X:%04X", words[0], words[1], words[2], words[3], port);
    return xformat("%08X:%04X", words[3], port);
}

/* The uid as text, or NULL. A socket that was closed has the inode 0, and seems to be root's. */
static const char *find_owner(const union address *theirs, const union address *ours, bool v6)
{
    const char *ends = xformat(" %s %s ", spell(theirs, v6), spell(ours, v6)), *owner = NULL;
    FILE *table = fopen(v6 ? "/proc/net/tcp6" : "/proc/net/tcp", "re");
    char line[512];

    if (!table)
        return NULL;
    while (!owner && fgets(line, sizeof(line), table)) {
        if (!strstr(line, ends))
            continue;

        const struct list row = text_split(line, SPACES);
        if (row.count > COLUMN_INODE && !text_is(row.at[COLUMN_INODE], "0"))
            owner = row.at[COLUMN_UID];
    }
    fclose(table);
    return owner;
}

/* On Linux, true only if this user is known to own the other socket. Other systems do not say, so there it is true. */
static bool peer_may_be_own(int connection)
{
    union address ours = {0}, theirs = {0};
    const char *owner = NULL;

    if (getsockname(connection, &ours.any, &(socklen_t){sizeof(ours)}) != 0 ||
        getpeername(connection, &theirs.any, &(socklen_t){sizeof(theirs)}) != 0)
        return false;
    for (int i = 0; i < TRIES && !owner; i++) {
        if (ours.any.sa_family == AF_INET)
            owner = find_owner(&theirs, &ours, false);
        if (!owner)
            owner = find_owner(&theirs, &ours, true);
    }
    return text_is(owner, xformat("%u", geteuid()));
}
#else
static bool peer_may_be_own(int connection)
{
    (void)connection;
    return true;
}
#endif

/* Sets `*port` if it is 0. On failure it sets errno. */
static int listen_on(bool v6, unsigned *port)
{
    struct sockaddr_in four = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)*port), .sin_addr = {.s_addr = htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = four.sin_port, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    struct sockaddr *address = (struct sockaddr *)&four;
    socklen_t size = sizeof(four);

    if (v6) {
        address = (struct sockaddr *)&six;
        size = sizeof(six);
    }

    int fd = socket(address->sa_family, SOCK_STREAM, 0);
    if (fd < 0)
        return -1;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, address, size) != 0 || listen(fd, SOMAXCONN) != 0 || getsockname(fd, address, &size) != 0) {
        int code = errno;

        close(fd);
        errno = code;
        return -1;
    }
    *port = ntohs(v6 ? six.sin6_port : four.sin_port);
    return fd;
}

bool redirect_listen(struct error *error, const char *url, struct listener *out)
{
    struct redirect_url parts = {.host = "127.0.0.1", .port = 0, .path = "/callback"};

    if (url)
        redirect_url_parse(url, &parts);
    *out = (struct listener){.fds = {listen_on(text_is(parts.host, "[::1]"), &parts.port), -1}};

    bool ok = out->fds[0] >= 0;
    /* A browser may take either address for localhost, so another program must not have the second. */
    if (ok && text_is(parts.host, "localhost")) {
        out->fds[1] = listen_on(true, &parts.port);
        ok = out->fds[1] >= 0 || errno != EADDRINUSE;
    }
    if (!ok)
        return FAIL(error, REASON_UNAVAILABLE,
                    "cannot listen on %s:%u: %s; end the program that has the port, or change --redirect-url",
                    parts.host, parts.port, strerror(errno));
    out->url = xformat("http://%s:%u%s", parts.host, parts.port, parts.path);
    out->path = *parts.path ? parts.path : "/";
    return true;
}

/* The decoded value of the first field with this name. "%00" stays as it is. */
static const char *query_value(const struct list *fields, const char *name)
{
    const char *prefix = xformat("%s=", name), *text = NULL;

    FOR_EACH (const char *field, fields) {
        text = text_after(field, prefix);
        if (text)
            break;
    }
    if (!text || !*text)
        return NULL;

    char *value = xalloc(strlen(text) + 1);
    for (char *end = value; *text; text++, end++) {
        *end = *text;
        if (*text == '+')
            *end = ' ';
        if (*text != '%' || !text[1])
            continue;

        const char pair[] = {text[1], text[2], 0};
        if (text[2] && text_only(pair, DIGITS "abcdefABCDEF") && !text_is(pair, "00")) {
            *end = (char)strtol(pair, NULL, 16);
            text += 2;
        }
    }
    return value;
}

/* The query ends at white space or a fragment. */
static bool parse_query(const char *query, const char *state, struct redirect *out)
{
    const struct list fields = text_split(text_slice(query, strcspn(query, SPACES "#")), "&");

    *out = (struct redirect){.code = query_value(&fields, "code"),
                             .error = query_value(&fields, "error"),
                             .description = query_value(&fields, "error_description"),
                             .issuer = query_value(&fields, "iss")};
    return text_is(query_value(&fields, "state"), state) && (out->code || out->error);
}

bool redirect_parse(const char *request, const char *path, const char *state, struct redirect *out)
{
    const char *query = text_after(request, xformat("GET %s?", path));

    return query && parse_query(query, state, out);
}

/* A process in the background would be stopped if it read its terminal. */
static bool may_read_terminal(void)
{
    return tcgetpgrp(STDIN_FILENO) == getpgrp();
}

/* Reads one line from the terminal. `*has_ended` is set after Ctrl-D. */
static bool take_pasted(const char *state, bool *has_ended, struct redirect *out)
{
    char line[MAX_LINE_BYTES + 1] = "";
    ssize_t size = read(STDIN_FILENO, line, MAX_LINE_BYTES);
    const char *mark = strchr(line, '?');

    *has_ended = size == 0 || (size < 0 && errno != EINTR);
    if (mark && parse_query(mark + 1, state, out))
        return true;
    if (*text_trim(line))
        fputs(
            "That is not the address at which this sign-in ended. Paste the whole address, with its code and state.\n",
            stderr);
    return false;
}

/* The page is plain text, and repeats nothing from the request. */
static void answer(int fd, const char *status, const char *page)
{
    const char *text = xformat("HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                               "Cache-Control: no-store\r\nConnection: close\r\n\r\n%s",
                               status, strlen(page), page);

    send(fd, text, strlen(text), MSG_NOSIGNAL);
}

/* Any local program can connect, and must not fill the terminal. */
static void say_once(bool *has_said, const char *line)
{
    if (!*has_said)
        fputs(line, stderr);
    *has_said = true;
}

/* Returns a connection of this user's, or -1. */
static int accept_own(int listener)
{
    const struct block *mark = arena_mark();
    int fd = accept(listener, NULL, NULL);

    if (fd >= 0)
        fcntl(fd, F_SETFL, O_NONBLOCK);
    if (fd >= 0 && !peer_may_be_own(fd)) {
        static bool has_said;

        say_once(&has_said, xformat("A connection was refused, because it is not from a program of your user. If that "
                                    "was your browser, %s the address of its page.\n",
                                    isatty(STDIN_FILENO) ? "paste here" : "run login again at a terminal, and paste"));
        answer(fd, "403 Forbidden",
               "This browser does not run as the user who is signing in.\nPaste this page's address at the terminal "
               "where login is waiting.\n");
        close(fd);
        fd = -1;
    }
    arena_release(mark);
    return fd;
}

/* Reads what has come. Closes the connection once it has had its answer. */
static bool serve(int *fd, struct buffer *request, const char *path, const char *state, struct redirect *out)
{
    static bool has_said;
    char chunk[4096];
    ssize_t size = read(*fd, chunk, sizeof(chunk));
    bool found = false;

    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (size > 0 && request->size < MAX_REQUEST_BYTES) {
        buffer_add(request, chunk, (size_t)size);

        const char *text = buffer_bytes(request).data;
        if (!strstr(text, "\r\n\r\n"))
            return false;
        found = redirect_parse(text, path, state, out);
        if (found)
            answer(*fd, "200 OK", "You can close this page. The terminal shows the result.\n");
        else
            answer(*fd, "404 Not Found", "This is not the sign-in that pam-k8s-oidc is waiting for.\n");
        if (!found && strstr(text_slice(text, strcspn(text, "\r")), "state="))
            say_once(&has_said,
                     "The browser came back from another sign-in, as from an old tab. Use the link above.\n");
    }
    close(*fd);
    *fd = -1;
    return found;
}

/* Returns a free slot. If there is none, it closes the connection whose turn it is. */
static size_t free_slot(const struct pollfd *connections, size_t *turn)
{
    for (size_t i = 0; i < MAX_CONNECTIONS; i++)
        if (connections[i].fd < 0)
            return i;

    size_t place = (*turn)++ % MAX_CONNECTIONS;
    close(connections[place].fd);
    return place;
}

bool redirect_wait(struct error *error, const struct listener *listener, const char *state, struct redirect *out)
{
    struct pollfd all[LISTENERS + MAX_CONNECTIONS + 1], *connections = all + LISTENERS;
    struct pollfd *terminal = connections + MAX_CONNECTIONS;
    struct buffer requests[MAX_CONNECTIONS] = {0};
    int64_t end_ms = clock_steady_ms() + WAIT_MINUTES * 60L * 1000;
    size_t turn = 0;
    bool found = false, input_has_ended = false;

    for (size_t i = 0; i < COUNT(all); i++)
        all[i] = (struct pollfd){.fd = -1, .events = POLLIN};
    for (size_t i = 0; i < LISTENERS; i++)
        all[i].fd = listener->fds[i];
    while (!found && clock_steady_ms() < end_ms) {
        terminal->fd = -1;
        if (!input_has_ended && may_read_terminal())
            terminal->fd = STDIN_FILENO;
        if (poll(all, COUNT(all), 1000) <= 0)
            continue;
        if (terminal->revents && may_read_terminal())
            found = take_pasted(state, &input_has_ended, out);
        for (size_t i = 0; i < MAX_CONNECTIONS && !found; i++)
            if (connections[i].revents)
                found = serve(&connections[i].fd, &requests[i], listener->path, state, out);
        for (size_t i = 0; i < LISTENERS; i++) {
            if (!all[i].revents)
                continue;

            int fd = accept_own(all[i].fd);
            if (fd < 0)
                continue;

            size_t place = free_slot(connections, &turn);
            connections[place].fd = fd;
            requests[place] = (struct buffer){0};
        }
    }
    for (size_t i = 0; i < LISTENERS + MAX_CONNECTIONS; i++)
        if (all[i].fd >= 0)
            close(all[i].fd);
    if (found)
        return true;
    return FAIL(error, REASON_EXPIRED,
                "the sign-in was not finished within %d minutes; the provider must allow the redirect %s", WAIT_MINUTES,
                listener->url);
}
