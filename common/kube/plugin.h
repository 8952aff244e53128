/* The module's own credential from an exec plugin: run by the helper, kept in the cache, shared by all logins. */
#ifndef COMMON_KUBE_PLUGIN_H
#define COMMON_KUBE_PLUGIN_H

#include "common/kube/access.h"
#include "common/kube/exec.h"

#define PLUGIN_PATH "/usr/local/bin:/usr/bin:/bin"

/* The plugin's program, found on PLUGIN_PATH if need be. It must pass the ownership rule. */
const char *plugin_program(struct job *job, const struct kube_exec *exec);

struct plugin_result {
    struct credential credential;
    struct bytes output; /* what the plugin printed */
    bool was_kept;       /* it did not run just now */
};

/*
 * Gets a credential from the cache in `directory`, or by running the plugin. If `result` holds one already,
 * the cluster has refused that one: it is dropped from the cache, and the new one replaces it.
 */
bool plugin_credential(struct job *job, const char *directory, const struct access *access,
                       struct plugin_result *result);

/* Drops a credential that the cluster refused, and gets no other. */
void plugin_forget(struct job *job, const char *directory, const struct access *access);

#endif
