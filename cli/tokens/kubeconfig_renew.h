/* kubectl's `oidc` auth-provider: an id-token in the kubeconfig, renewed with the refresh-token beside it. */
#ifndef CLI_TOKENS_KUBECONFIG_RENEW_H
#define CLI_TOKENS_KUBECONFIG_RENEW_H

#include "common/kube/kubeconfig.h"

/* Whether the context's user has an auth-provider, of any name. */
bool renew_applies(const struct kube_context *context);

/* The id-token if it is fresh. Otherwise a new one, which is saved in the kubeconfig first. */
const char *renew_token(struct error *error, const struct kube_context *context);

#endif
