/* Where tokens come from: the options of `run`, or a profile. */
#ifndef TOOLS_CLI_RUN_TOKEN_SOURCE_H
#define TOOLS_CLI_RUN_TOKEN_SOURCE_H

#include <stdint.h>

#include "tools/cli/profile/profile.h"

struct obtained {
    const char *token;        /* a JWS: anything else could be a password, or a credential for some other service */
    int64_t expires;          /* seconds since 1970; INT64_MAX if that is not known */
    bool is_reusable;         /* a plugin's, or a pipe's: further logins should not ask the source again */
    const char *context_name; /* of a kubeconfig */
};

/* The options of `run` are a profile too. Without `has_limit`, a plugin may wait for a person as long as it likes. */
bool token_source_get(struct error *error, const struct profile *source, bool has_limit, struct obtained *out);

/* Fails if it has expired. A few such logins make a newer sshd shut out the client's whole address. */
bool token_source_check_expiry(struct error *error, const struct obtained *obtained);

#endif
