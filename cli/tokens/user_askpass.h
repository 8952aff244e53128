/* The askpass that the user had before `env` or `run`. Its settings are kept under names of our own. */
#ifndef CLI_TOKENS_USER_ASKPASS_H
#define CLI_TOKENS_USER_ASKPASS_H

#include "common/util/list.h"

/* An empty value means that the variable was not set. `env` always sets both. */
#define USER_ASKPASS_VARIABLE "PAM_K8S_OIDC_EARLIER_ASKPASS"
#define USER_REQUIRE_VARIABLE "PAM_K8S_OIDC_EARLIER_ASKPASS_REQUIRE"

#define RUN_ENV "run this, and put it in your shell's profile: eval \"$(pam-k8s-oidc env)\""

struct user_askpass {
    const char *askpass, *require; /* each may be empty */
};

/* SSH_ASKPASS and SSH_ASKPASS_REQUIRE as they were, however often `env` has been run. */
struct user_askpass user_askpass_find(void);

/* Whether an ssh that is started here would ask this program. */
bool user_askpass_is_replaced(void);

/* The environment with the user's askpass put back. Otherwise an ssh in a token command would ask for that token. */
struct list user_askpass_environment(void);

#endif
