/* A fork that gets one token, so that a source that is slow holds up only the logins that need it. */
#ifndef CLI_TOKENS_WORKER_H
#define CLI_TOKENS_WORKER_H

#include <sys/types.h>

#include "cli/tokens/token_source.h"

struct worker {
    pid_t pid;
    int fd; /* becomes readable when it has finished */
};

/* `host` is as for token_source_get(). `prepare` runs first in the fork, and may be NULL. */
bool worker_start(struct error *error, const struct profile *source, const char *host, void (*prepare)(void),
                  struct worker *out);

/* Waits for its result. */
bool worker_finish(struct error *error, const struct worker *worker, struct obtained *out);

/* Ends its tool, if it has not finished. A renewal is finished first, because it spends a refresh token. */
void worker_interrupt(const struct worker *worker);

#endif
