/* One context of a kubeconfig, as the file writes it. No file that it names has been opened. */
#ifndef COMMON_KUBE_KUBECONFIG_H
#define COMMON_KUBE_KUBECONFIG_H

#include "common/util/list.h"
#include "common/util/yaml_tree.h"

struct kube_cluster {
    const struct node *node;
    const char *server, *server_name, *proxy;
    const char *ca_file, *ca_data;
    bool insecure;
};

struct kube_variable {
    const struct node *node;
    const char *name, *value;
};

enum interactive_mode {
    INTERACTIVE_IF_AVAILABLE,
    INTERACTIVE_NEVER,
    INTERACTIVE_ALWAYS,
};

struct kube_exec {
    const struct node *node;
    const char *api_version;
    const char *command; /* a path if it has a "/" */
    struct list arguments;
    struct list variables; /* of struct kube_variable */
    const char *install_hint;
    bool wants_cluster;
    int interactive; /* enum interactive_mode */
};

struct kube_user {
    const struct node *node;
    const char *token, *token_file;
    const char *certificate_file, *certificate_data, *key_file, *key_data;
    const struct kube_exec *exec;
};

struct kube_context {
    const struct node *node;
    const char *name;
    const struct kube_cluster *cluster;
    const struct kube_user *user;
};

/*
 * Reads a list of files as kubectl reads KUBECONFIG. The first file to define a name wins. In a list of several, a
 * missing or empty file is skipped. `name` is the context, or NULL for the current context. Only that one is checked.
 */
bool kubeconfig_load(struct error *error, file_opener *opener, const struct list *paths, const char *name,
                     struct kube_context *out);

/* The same for trees that are already read. */
bool kubeconfig_select(struct error *error, const struct list *roots, const char *name, struct kube_context *out);

#endif
