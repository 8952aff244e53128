/* Where tokens come from: the options of `run`, or a profile. */
#ifndef CLI_TOKENS_TOKEN_SOURCE_H
#define CLI_TOKENS_TOKEN_SOURCE_H

#include <stdint.h>

#include "cli/tokens/profile.h"
#include "common/nolibs/subprocess.h"

struct client_token {
    /* A JWS, or a bound one: anything else could be a password, or a credential for another service. */
    const char *token;
    const char *key;          /* of a bound profile, whose token goes out only through token_source_answer(); or NULL */
    const char *sign_in;      /* with a key, if the token has lost the nonce; else NULL */
    int64_t expires;          /* seconds since 1970; INT64_MAX if that is not known */
    bool is_reusable;         /* a plugin's, or a pipe's: further logins should not ask the source again */
    const char *context_name; /* of a kubeconfig */
};

/*
 * The options of `run` are a profile too. `host` is the one that asks, or NULL. Without `has_limit`, a plugin may wait
 * for a person as long as it likes.
 */
bool token_source_get(struct error *error, const struct profile *source, const char *host, bool has_limit,
                      struct client_token *out);

/* If `source` is a sign-in, the next login gets a fresh token, and the error says so. `source` may be NULL. */
void token_source_note_refusal(struct error *error, const struct profile *source);

/* The audience of a host that ssh has named in its prompt. NULL for NULL. */
const char *token_source_audience(const char *host);

/*
 * What to send: the token, which is bound to `audience` if it has a key. Fails if it has expired. A few such logins
 * make a newer sshd shut out the client's whole address.
 */
const char *token_source_answer(struct error *error, const struct client_token *client_token, const char *audience);

/*
 * Forks a worker that gets one token, so that a slow source holds up only the logins that need it. `out->fd` becomes
 * readable when the worker has finished. `host` is as for token_source_get(). `prepare` runs first in the worker, and
 * may be NULL.
 */
bool token_worker_start(struct error *error, const struct profile *source, const char *host, void (*prepare)(void),
                        struct subprocess *out);

/* Waits for the worker's result, however long that takes. */
bool token_worker_finish(struct error *error, struct subprocess *worker, struct client_token *out);

/* Ends the worker's tool, if it has not finished. A renewal is finished first, because it spends a refresh token. */
void token_worker_interrupt(const struct subprocess *worker);

#endif
