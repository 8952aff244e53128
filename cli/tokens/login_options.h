/* Turns the options of `login` into a new or a changed profile. */
#ifndef CLI_TOKENS_LOGIN_OPTIONS_H
#define CLI_TOKENS_LOGIN_OPTIONS_H

#include "cli/tokens/edit.h"

struct login_options {
    const char *name; /* may be NULL */
    const char *issuer_url, *client_id, *ca_file, *client_secret_file, *redirect_url;
    struct list hosts, scopes;
    bool as_bearer;
};

/* What is wrong with the options by themselves, or NULL. */
const char *login_options_problem(const struct login_options *options);

/* Returns the profile to sign in with, and saves nothing. `*old` is that profile as it was, or NULL. */
const struct profile *login_options_apply(struct error *error, struct login_options options, struct profile_edit *edit,
                                          const struct profile **old);

#endif
