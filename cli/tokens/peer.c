#include "cli/tokens/peer.h"

#include <netinet/in.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/util/text.h"

#ifdef __linux__
enum {
    TRIES = 3
}; /* the kernel may skip a row while other sockets come and go */
enum column {
    COLUMN_UID = 7,
    COLUMN_INODE = 9
};

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* As the table prints it. An IPv6 socket can connect to an IPv4 address too. */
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

bool peer_may_be_own(int connection)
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
bool peer_may_be_own(int connection)
{
    (void)connection;
    return true;
}
#endif
