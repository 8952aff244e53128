/* What a host asks of a cluster: whether a token is good, and which roles RBAC gives. */
#ifndef HOST_CLUSTER_CLUSTER_H
#define HOST_CLUSTER_CLUSTER_H

#include "common/https/https.h"
#include "common/kube/exec.h"
#include "common/kube/kubeconfig.h"
#include "common/nolibs/clock.h"
#include "host/config/config.h"
#include "host/policy/policy.h"

/* access.c: what a call to an API server needs. That is a URL, a CA, and a credential or a plugin that makes one. */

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

/* access.c: the host's own credential from an exec plugin. The helper runs the plugin. All logins share its output. */

#define PLUGIN_PATH "/usr/local/bin:/usr/bin:/bin"

/* The plugin's program, found on PLUGIN_PATH if need be. It must pass the ownership rule. */
const char *plugin_program(struct error *error, const struct kube_exec *exec);

struct plugin_result {
    struct credential credential;
    struct bytes output; /* what the plugin printed */
    bool was_cached;     /* it did not run just now */
};

/*
 * Gets a credential from the cache in `directory`, or by running the plugin. A credential that is already in `result`
 * counts as refused by the cluster, and is replaced.
 */
enum fault plugin_credential(struct error *error, const struct deadline *deadline, const char *directory,
                             const struct access *access, struct plugin_result *result);

/* Drops a credential that the cluster refused, and gets no other. */
void plugin_forget(const char *directory, const struct access *access);

/* api.c: calls to a cluster's API server with the host's own credential. A failed call is `unavailable`. */

struct api {
    struct access access;
    const char *cache_directory;
    struct plugin_result plugin; /* once the plugin has given a credential */
    struct reply reply;          /* the latest; its status is 0 if there was none */
};

/* Reads the credential afresh, so that rotation needs no restart. Makes no request and runs no plugin. */
bool api_open(struct error *error, const struct config *config, const struct source *source, struct api *out);

/*
 * Until api_release(), every api_open() for this cluster uses the same helper, the same connection and the same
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

/* api.c: the two reviews that a host asks of a cluster, TokenReview and SubjectAccessReview. No answer is cached. */

#define ACCESS_REVIEW_PATH "/apis/authorization.k8s.io/v1/subjectaccessreviews"
#define RBAC_GROUP "pam-k8s-oidc"
#define RBAC_RESOURCE "hostroles"
#define RBAC_VERB "use"

/* Sends a TokenReview, and returns the reply. `token` must need no escaping in JSON, as jws_split() makes sure. */
const json_t *review_token(struct error *error, const struct deadline *deadline, struct api *api, const char *token,
                           const struct list *audiences);

/*
 * Checks that a TokenReview's reply confirms `username` and one of the audiences, and adds the user's groups to
 * `groups`. Fails as `rejected-by-cluster`, or as `unavailable` if the reply is malformed.
 */
bool review_vouches(struct error *error, const json_t *reply, const char *username, const struct list *audiences,
                    struct list *groups);

/* A SubjectAccessReview, to be posted to ACCESS_REVIEW_PATH. A `namespace` of NULL asks for the whole cluster. */
const char *review_access_body(const char *username, const struct list *groups, const char *role,
                               const char *namespace);

/*
 * Reads a SubjectAccessReview's reply. Fails as `unavailable` if it has no answer, or a "no" with an evaluationError.
 */
bool review_allows(struct error *error, const json_t *reply, bool *allowed);

/* rbac.c: asking RBAC for one login. */

/*
 * Asks the clusters about each pending role that could affect this login, and adds those that they allow. Fails if
 * some of those got no answer, and lists them in roles->unanswered.
 */
bool rbac_resolve(struct error *error, struct trace *trace, const struct deadline *deadline,
                  const struct config *config, const struct identity *identity, const struct login *login,
                  struct role_set *roles);

/* rbac.c: asking RBAC about many identities at once, as `refresh` does. Each review is sent only once. */

enum rbac_answer {
    RBAC_UNANSWERED, /* not asked yet, or the cluster gave no answer. This is not a refusal. */
    RBAC_ALLOWED,
    RBAC_REFUSED,
};

/* One SubjectAccessReview. */
struct access_review {
    struct pending_review pending;
    const char *body; /* NULL for a login, which makes the body later */
    enum rbac_answer answer;
};

/* All zeroes is the empty batch. */
struct rbac_batch {
    struct list clusters;
    struct map *by_name;
};

/* Adds a review, or returns the same review from an earlier call. rbac_batch_run() sets its answer. */
const struct access_review *rbac_batch_add(struct rbac_batch *batch, const struct config *config,
                                           const struct identity *identity, const struct pending_review *pending);

/* The clusters share this much time. Fails if some review got no answer. */
bool rbac_batch_run(struct error *error, const struct rbac_batch *batch, int64_t time_ms);

#endif
