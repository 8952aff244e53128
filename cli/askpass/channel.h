/*
 * How an askpass process reaches the `run` above it: a Unix socket. On Linux it is abstract, so it needs no writable
 * directory and leaves nothing behind, and each end checks the other's uid. Other containers of a pod can reach it
 * too, so a query must also hold a random secret from the command's environment. Elsewhere it is in a private
 * directory.
 */
#ifndef CLI_ASKPASS_CHANNEL_H
#define CLI_ASKPASS_CHANNEL_H

#include "cli/askpass/process.h"
#include "common/util/bytes.h"
#include "common/util/error.h"

#define CHANNEL_VARIABLE "PAM_K8S_OIDC_RUN"

struct channel {
    int listener;
    const char *address; /* "NAME:SECRET:VERSION", for CHANNEL_VARIABLE */
};

struct query {
    const char *prompt;
    bool from_sudo, has_terminal;
    struct process asker; /* the askpass's parent */
};

struct response {
    enum {
        RESPONSE_NONE,     /* `run` has said why */
        RESPONSE_ANSWER,   /* give `text` */
        RESPONSE_TERMINAL, /* ask the user */
    } kind;
    const char *text;
};

bool channel_listen(struct error *error, struct channel *out);

void channel_close(const struct channel *channel);

/* A connection of this user's, or -1. */
int channel_accept(const struct channel *channel);

/* For a connection that has become readable. If the query or its secret is wrong, it closes the connection. */
bool channel_read(const struct channel *channel, int connection, struct query *out);

/* Also closes the connection. */
void channel_respond(int connection, struct response response);

/* The askpass end. */
bool channel_ask(struct error *error, const char *address, const struct query *query, struct response *out);

#endif
