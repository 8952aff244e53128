/* Calls to a cluster's API server with the host's own credential. A failed call is `unavailable`. */
#ifndef HOST_CLUSTER_API_H
#define HOST_CLUSTER_API_H

#include "host/cluster/plugin.h"

struct api {
    struct access access;
    const char *cache_directory;
    struct plugin_result plugin; /* once the plugin has given a credential */
    struct reply reply;          /* the latest; its status is 0 if there was none */
};

/* Reads the credential afresh, so that rotation needs no restart. Makes no request and runs no plugin. */
bool api_open(struct error *error, const struct config *config, const struct source *source, struct api *out);

/*
 * Until api_release(), all that api_open() opens for this cluster shares one helper, and so its connection, and one
 * credential from the plugin. A process holds one cluster at a time.
 */
void api_hold(const struct source *cluster);
void api_release(void);

/* Each returns the reply's JSON object. `secret` is as in struct request. */
const json_t *api_get(struct error *error, const struct deadline *deadline, struct api *api, const char *path);
const json_t *api_delete(struct error *error, const struct deadline *deadline, struct api *api, const char *path);
const json_t *api_post(struct error *error, const struct deadline *deadline, struct api *api, const char *path,
                       const char *body, const char *secret);

/* https_post_all(), with the credential that an earlier call has used. api_read_reply() reads each reply. */
const struct reply *api_post_all(struct error *error, const struct deadline *deadline, struct api *api,
                                 const char *path, const struct list *bodies);
const json_t *api_read_reply(struct error *error, const struct api *api, const char *path, const struct reply *reply);

#endif
