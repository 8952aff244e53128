/* The host's own credential from an exec plugin. The helper runs the plugin, and all logins share what it prints. */
#ifndef HOST_CLUSTER_PLUGIN_H
#define HOST_CLUSTER_PLUGIN_H

#include "common/kube/exec.h"
#include "host/cluster/access.h"

#define PLUGIN_PATH "/usr/local/bin:/usr/bin:/bin"

/* The plugin's program, found on PLUGIN_PATH if need be. It must pass the ownership rule. */
const char *plugin_program(struct error *error, const struct kube_exec *exec);

struct plugin_result {
    struct credential credential;
    struct bytes output; /* what the plugin printed */
    bool was_cached;     /* it did not run just now */
};

/*
 * Gets a credential from the cache in `directory`, or by running the plugin. If `result` holds one already, the
 * cluster has refused that one, and a new one replaces it.
 */
enum fault plugin_credential(struct error *error, const struct deadline *deadline, const char *directory,
                             const struct access *access, struct plugin_result *result);

/* Drops a credential that the cluster refused, and gets no other. */
void plugin_forget(const char *directory, const struct access *access);

#endif
