/* client-go's ExecCredential protocol, v1 and v1beta1: what a plugin is told, and what it answers. */
#ifndef COMMON_KUBE_EXEC_H
#define COMMON_KUBE_EXEC_H

#include <stdint.h>

#include "common/kube/kubeconfig.h"
#include "common/util/bytes.h"

struct credential {
    const char *token;             /* NULL if there is only a certificate */
    const char *certificate, *key; /* both or neither */
    int64_t expires;               /* seconds since 1970; INT64_MAX if the plugin gave no time */
};

/* Adds "NAME=value" for the kubeconfig's `env` and for KUBERNETES_EXEC_INFO. A later name overrides an earlier. */
void exec_environment(const struct kube_exec *exec, const struct kube_cluster *cluster, const char *ca,
                      bool interactive, struct list *environment);

/* Reads what the plugin printed. Fails as `unavailable`, and never quotes the output. */
bool exec_read_output(struct error *error, const struct kube_exec *exec, struct bytes output, struct credential *out);

#endif
