/* What it takes to call an API server: its URL, its CA, and a credential or the plugin that makes one. */
#ifndef HOST_CLUSTER_ACCESS_H
#define HOST_CLUSTER_ACCESS_H

#include "common/https/https.h"
#include "common/kube/kubeconfig.h"
#include "host/config/config.h"

struct access {
    const char *server;
    struct connection connection;
    const char *origin;                 /* for messages: where this came from */
    const char *token, *token_file;     /* the bearer token, and the kubeconfig's tokenFile; each may be NULL */
    struct list secret_files;           /* the paths that hold its credential, or its proxy's */
    const struct kube_exec *exec;       /* set if the credential is a plugin's, and so not yet in `connection` */
    const struct kube_cluster *cluster; /* for the plugin; NULL in-cluster */
};

/* Chooses between the pod's own credential and a kubeconfig, reads the files, and applies the source's overrides. */
bool access_for_source(struct error *error, const struct source *source, struct access *out);

/* Reads the files of a kubeconfig's context. */
bool access_for_context(struct error *error, const struct kube_context *context, struct access *out);

#endif
