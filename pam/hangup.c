#include "pam/hangup.h"

#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "common/nolibs/ascii.h"

enum {
    FDS_TO_SEARCH = 64, /* sshd keeps the connection in one of its first few */
    PORT_SIZE = 8,
};

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

static bool has_port(const struct sockaddr_storage *address, socklen_t size, const char *port)
{
    char found[PORT_SIZE];

    if (address->ss_family != AF_INET && address->ss_family != AF_INET6)
        return false;
    return getnameinfo((const struct sockaddr *)address, size, NULL, 0, found, sizeof(found), NI_NUMERICSERV) == 0 &&
           text_is(found, port);
}

static bool joins_ports(int fd, const char *client_port, const char *server_port)
{
    struct sockaddr_storage client = {0}, server = {0};
    socklen_t client_size = sizeof(client), server_size = sizeof(server);

    if (getpeername(fd, (struct sockaddr *)&client, &client_size) != 0 ||
        getsockname(fd, (struct sockaddr *)&server, &server_size) != 0)
        return false;
    return has_port(&client, client_size, client_port) && has_port(&server, server_size, server_port);
}

/* The process that runs PAM has inherited the socket. The text is "CLIENT PORT SERVER PORT". */
static int find_connection(const char *ssh_connection)
{
    char client_port[PORT_SIZE], server_port[PORT_SIZE];

    if (!ssh_connection || sscanf(ssh_connection, "%*s %7s %*s %7s", client_port, server_port) != 2)
        return -1;
    for (int fd = 0; fd < FDS_TO_SEARCH; fd++)
        if (joins_ports(fd, client_port, server_port))
            return fd;
    return -1;
}

void hangup_watch(struct hangup *hangup, const char *ssh_connection)
{
    hangup->connection = find_connection(ssh_connection);
    sigemptyset(&hangup->signals);
    for (size_t i = 0; i < COUNT(ending_signals); i++) {
        struct sigaction action;

        /* A blocked signal becomes pending even if it is ignored, as SIGHUP is under nohup. */
        if (sigaction(ending_signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&hangup->signals, ending_signals[i]);
    }
    hangup->watching = pthread_sigmask(SIG_BLOCK, &hangup->signals, &hangup->old_mask) == 0;
}

const char *hangup_cause(const struct hangup *hangup)
{
    struct pollfd connection = {hangup->connection, POLLRDHUP, 0}; /* this reads none of sshd's data */
    sigset_t pending;

    if (!hangup->watching)
        return NULL;
    if (poll(&connection, 1, 0) > 0)
        return "the ssh client has gone";
    sigpending(&pending);
    for (size_t i = 0; i < COUNT(ending_signals); i++)
        if (sigismember(&hangup->signals, ending_signals[i]) && sigismember(&pending, ending_signals[i]))
            return "the application was interrupted";
    return NULL;
}

void hangup_release(struct hangup *hangup)
{
    if (hangup->watching)
        pthread_sigmask(SIG_SETMASK, &hangup->old_mask, NULL);
    hangup->watching = false;
}
