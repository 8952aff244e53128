/* Takes the browser's redirect on loopback (RFC 8252). */
#ifndef CLI_TOKENS_REDIRECT_H
#define CLI_TOKENS_REDIRECT_H

#include "cli/tokens/profile.h"

struct listener {
    int fds[2]; /* IPv4 and IPv6, or -1 */
    const char *url, *path;
};

/* What the provider says through the browser. It has a code or an error. */
struct redirect {
    const char *code, *error, *description, *issuer;
};

/* `url` is a profile's redirectUrl, or NULL. */
bool redirect_listen(struct error *error, const char *url, struct listener *out);

/*
 * Waits for this user's request with this state, or for its address to be pasted at the terminal. Then it stops
 * listening. No other request or line ends the wait.
 */
bool redirect_wait(struct error *error, const struct listener *listener, const char *state, struct redirect *out);

/* Whether an HTTP request is the redirect to this path with this state. */
bool redirect_parse(const char *request, const char *path, const char *state, struct redirect *out);

#endif
