/* Where `run` gets its tokens. It asks again for each login, so a long job outlives any one token. */
#ifndef TOOLS_CLI_RUN_SUPPLY_H
#define TOOLS_CLI_RUN_SUPPLY_H

#include "common/base/list.h"

struct supply {
    const char *file, *command, *kubeconfig, *context; /* exactly one of the first three */

    struct list environment;  /* the user's own, for tools */
    const char *context_name; /* as it was at the start, whatever `kubectl config use-context` does later */
    const char *in_hand;      /* a token that should not be asked for again: see supply_open() */
};

/*
 * Tries a file or a kubeconfig before the command starts, so that a fault is found at once and a plugin has
 * the terminal to itself. What a plugin gave serves the first login; what a pipe gave serves them all.
 */
bool supply_open(struct job *job, struct supply *supply);

/* A JWS, or NULL: anything else could be a password, or a credential for some other service. */
const char *supply_token(struct job *job, struct supply *supply);

#endif
