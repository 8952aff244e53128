/* Saving an auth-provider's new tokens in its kubeconfig. The caller holds the file's lock. */
#ifndef TOOLS_CLI_RUN_REWRITE_H
#define TOOLS_CLI_RUN_REWRITE_H

#include "common/kube/kubeconfig.h"

#define ID_TOKEN_KEY "id-token"
#define REFRESH_TOKEN_KEY "refresh-token"

struct kubeconfig_text {
    const char *path;
    struct bytes content;
    const struct node *root;
    struct kube_context context;
};

/* The map that holds the tokens, or NULL. */
const struct node *rewrite_settings(const struct kube_context *context);

bool rewrite_open(struct job *job, const char *path, const char *context_name, struct kubeconfig_text *out);

/* Saves the file as it is, to find out whether it can be saved. */
bool rewrite_try(struct job *job, const struct kubeconfig_text *file);

/*
 * Replaces the file atomically, through any symbolic link, and keeps its mode and owner. Only the two values
 * change. Where YAML spells one so that it cannot be changed in place, as over several lines, the whole file
 * is written afresh, as kubectl always does: with every value, but without comments. `id_token` may be NULL.
 * A file that is a mount point, as with `docker -v`, is overwritten instead of replaced.
 */
bool rewrite_save(struct job *job, const struct kubeconfig_text *file, const char *id_token, const char *refresh_token);

#endif
