/* Who is at the other end of a loopback connection. */
#ifndef CLI_TOKENS_PEER_H
#define CLI_TOKENS_PEER_H

#include <stdbool.h>

/* On Linux, true only if this user is known to own the other socket. Other systems do not say, so there it is true. */
bool peer_may_be_own(int connection);

#endif
