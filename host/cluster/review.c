#include "host/cluster/review.h"

#include "common/util/text.h"

const json_t *review_token(struct error *error, const struct deadline *deadline, struct api *api, const char *token,
                           const struct list *audiences)
{
    /* The token has not verified, so it is pasted in and not given to jansson. */
    const char *body = xformat("{\"apiVersion\":\"authentication.k8s.io/v1\",\"kind\":\"TokenReview\","
                               "\"spec\":{\"token\":\"%s\",\"audiences\":%s}}",
                               token, json_show(json_from_list(audiences)));

    return api_post(error, deadline, api, "/apis/authentication.k8s.io/v1/tokenreviews", body, token);
}

static const json_t *read_status(struct error *error, const json_t *reply, const char *kind)
{
    const json_t *status = json_object_get(reply, "status"), *actual = json_object_get(reply, "kind");

    if (json_is_object(status) && (!actual || text_is(json_string_value(actual), kind)))
        return status;
    error_set(error, REASON_UNAVAILABLE, "the cluster's reply is not a %s with a status", kind);
    return NULL;
}

bool review_vouches(struct error *error, const json_t *reply, const char *username, const struct list *audiences,
                    struct list *groups)
{
    const json_t *status = read_status(error, reply, "TokenReview"), *user = json_object_get(status, "user");
    const json_t *user_groups = json_object_get(user, "groups");
    const char *complaint = json_text(status, "error");
    struct list confirmed = {0};

    if (!status)
        return false;
    if (!json_is_true(json_object_get(status, "authenticated")) || (complaint && *complaint)) {
        error_set(error, REASON_REJECTED_BY_CLUSTER, "the cluster refuses the token: %.300s",
                  complaint ? complaint : "no reason given");
        return ADVISE(error, "check that this cluster issued it, and that its ServiceAccount and pod still exist");
    }

    /* `authenticated` is not enough: the server says it of anonymous users, and of its other kinds of token. */
    if (!json_to_list(json_object_get(status, "audiences"), &confirmed) || !list_shared(&confirmed, audiences)) {
        error_set(error, REASON_REJECTED_BY_CLUSTER, "the cluster does not confirm the token's audience");
        error_compare(error, list_show(audiences), json_show(json_object_get(status, "audiences")));
        return false;
    }
    if (!text_is(json_text(user, "username"), username)) {
        error_set(error, REASON_REJECTED_BY_CLUSTER,
                  "the cluster takes the token for another username than its \"sub\"");
        error_compare(error, xformat("\"%s\"", username), json_show(json_object_get(user, "username")));
        return false;
    }
    return json_is_absent(user_groups) || json_to_list(user_groups, groups) ||
           FAIL(error, REASON_UNAVAILABLE, "the groups in the cluster's reply are not strings");
}

const char *review_access_body(const char *username, const struct list *groups, const char *role, const char *namespace)
{
    return json_show(json_pack("{s:s, s:s, s:{s:s, s:o, s:{s:s, s:s, s:s, s:s, s:s}}}", "apiVersion",
                               "authorization.k8s.io/v1", "kind", "SubjectAccessReview", "spec", "user", username,
                               "groups", json_from_list(groups), "resourceAttributes", "group", RBAC_GROUP, "resource",
                               RBAC_RESOURCE, "verb", RBAC_VERB, "name", role, "namespace",
                               namespace ? namespace : ""));
}

bool review_allows(struct error *error, const json_t *reply, bool *allowed)
{
    const json_t *status = read_status(error, reply, "SubjectAccessReview"),
                 *answer = json_object_get(status, "allowed");
    const char *complaint = json_text(status, "evaluationError");

    *allowed = json_is_true(answer) && !json_is_true(json_object_get(status, "denied"));
    if (!status)
        return false;
    /* One of the cluster's authorizers failed, and it might have said yes. */
    if (!*allowed && complaint && *complaint)
        return FAIL(error, REASON_UNAVAILABLE, "the cluster could not evaluate the SubjectAccessReview: %.300s",
                    complaint);
    return json_is_boolean(answer) ||
           FAIL(error, REASON_UNAVAILABLE, "the cluster's SubjectAccessReview says neither yes nor no");
}
