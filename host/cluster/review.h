/* The two questions that a host asks a cluster. Neither answer is ever cached. */
#ifndef HOST_CLUSTER_REVIEW_H
#define HOST_CLUSTER_REVIEW_H

#include "host/cluster/api.h"

#define ACCESS_REVIEW_PATH "/apis/authorization.k8s.io/v1/subjectaccessreviews"
#define RBAC_GROUP "pam-k8s-oidc"
#define RBAC_RESOURCE "hostroles"
#define RBAC_VERB "use"

/* Of one batch of SubjectAccessReviews. A reply repeats its question, and all replies must fit the helper's frame. */
enum {
    MAX_BATCH_QUESTIONS = 1000,
    MAX_BATCH_BYTES = 2 * 1024 * 1024,
};

/* Sends a TokenReview, and returns the reply. `token` must need no escaping in JSON, as jws_split() makes sure. */
const json_t *review_token(struct error *error, const struct deadline *deadline, struct api *api, const char *token,
                           const struct list *audiences);

/*
 * Whether that reply vouches for `username` with one of the audiences. If so adds its groups to `groups`; if
 * not, fails as `rejected-by-cluster`, or as `unavailable` if it is no TokenReview.
 */
bool review_vouches(struct error *error, const json_t *reply, const char *username, const struct list *audiences,
                    struct list *groups);

/* A SubjectAccessReview, to be posted to ACCESS_REVIEW_PATH. A `namespace` of NULL asks for the whole cluster. */
const char *review_access_body(const char *username, const struct list *groups, const char *role,
                               const char *namespace);

/* Reads the reply to that. Fails as `unavailable` if it holds no answer, or a refusal with an evaluationError. */
bool review_allows(struct error *error, const json_t *reply, bool *allowed);

#endif
