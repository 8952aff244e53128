#include "tools/cli/profile/signed_in.h"

const char *signed_in_token(struct error *error, const struct profile *profile)
{
    error_set(error, REASON_CONFIG, "you are not signed in; run: pam-k8s-oidc login %s", profile->name);
    return NULL;
}
