/* Asking RBAC which roles an identity has: for one login, or for many sessions at once. */
#include <string.h>

#include "host/cluster/cluster.h"

struct inquiry {
    struct trace *trace;
    const struct identity *identity;
    const struct login *login;
    struct role_set *roles;
    struct list unanswered; /* of struct pending_review */
    struct error cause;     /* of the latest of those */
};

/* The pending reviews of one cluster. */
struct queue {
    const char *cluster;
    struct list reviews;
    size_t next;
};

static bool matters(const struct inquiry *inquiry, const struct pending_review *review)
{
    return roles_would_matter(inquiry->roles, review->role, inquiry->login);
}

/* Sorts the reviews by cluster, each question once. */
static struct list make_queues(const struct list *pending)
{
    struct map *by_cluster = map_new(), *seen = map_new();
    struct list queues = {0};

    FOR_EACH (const struct pending_review *review, pending) {
        const char *cluster = review->rbac->cluster, *namespace = review->rbac->namespace;
        struct queue *queue = (struct queue *)map_get(by_cluster, cluster);

        if (!queue) {
            queue = XCOPY((struct queue){cluster});
            map_put(by_cluster, cluster, queue);
            list_add(&queues, queue);
        }
        if (map_put(seen, xformat("%s %s %s", cluster, review->role->name, namespace ? namespace : ""), review))
            list_add(&queue->reviews, review);
    }
    return queues;
}

/* The next review that could still change the login, or NULL. */
static const struct pending_review *take(const struct inquiry *inquiry, struct queue *queue)
{
    while (queue->next < queue->reviews.count) {
        const struct pending_review *review = queue->reviews.at[queue->next++];

        if (matters(inquiry, review))
            return review;
    }
    return NULL;
}

static const char *review_body(const struct inquiry *inquiry, const struct pending_review *review)
{
    return review_access_body(inquiry->identity->username, &inquiry->identity->groups, review->role->name,
                              review->rbac->namespace);
}

/* Without a reply, `error` says why there is none. */
static void settle(struct inquiry *inquiry, const struct pending_review *review, const json_t *reply,
                   struct error error)
{
    const char *cluster = review->rbac->cluster, *namespace = review->rbac->namespace, *role = review->role->name;
    const char *where = namespace ? xformat(" in the namespace \"%s\"", namespace) : "";
    bool allowed = false;

    if (!reply || !review_allows(&error, reply, &allowed)) {
        inquiry->cause = error;
        list_add(&inquiry->unanswered, review);
        error_set(&error, REASON_UNAVAILABLE, "the cluster \"%s\" gave no answer about the role \"%s\"%s", cluster,
                  role, where);
        error_advise(&error, "%s", error_message(&inquiry->cause));
    } else if (allowed) {
        roles_add(inquiry->roles, review->role, inquiry->login);
        error_set(&error, REASON_OK, "the cluster \"%s\" allows the role \"%s\"%s", cluster, role, where);
    } else {
        error_set(&error, REASON_NO_ROLE, "the cluster \"%s\" does not allow the role \"%s\"%s", cluster, role, where);
        error_advise(&error, "grant the verb " RBAC_VERB " on " RBAC_RESOURCE "." RBAC_GROUP " named \"%s\" with a %s",
                     role, namespace ? "RoleBinding there" : "ClusterRoleBinding");
    }
    trace_add(inquiry->trace, "rbac", error);
}

/* Asks about the next reviews all at once. False if there are none, or the helper failed. */
static bool ask_batch(struct inquiry *inquiry, const struct deadline *deadline, struct api *api, struct queue *queue)
{
    struct list reviews = {0}, bodies = {0};
    const struct pending_review *review;
    struct error error = {0};

    for (size_t size = 0;
         size < MAX_BATCH_BYTES && reviews.count < MAX_BATCH_QUESTIONS && (review = take(inquiry, queue));) {
        list_add(&reviews, review);
        list_add(&bodies, review_body(inquiry, review));
        size += strlen(bodies.at[bodies.count - 1]);
    }
    if (reviews.count == 0)
        return false;

    const struct reply *replies = api_post_all(&error, deadline, api, ACCESS_REVIEW_PATH, &bodies);
    for (size_t i = 0; i < reviews.count; i++) {
        const json_t *reply = replies ? api_read_reply(&error, api, ACCESS_REVIEW_PATH, &replies[i]) : NULL;

        settle(inquiry, reviews.at[i], reply, error);
    }
    return replies != NULL;
}

/* The first question goes alone. Its answer often settles the login, and it shows that the credential works. */
static void ask_cluster(struct inquiry *inquiry, const struct deadline *deadline, const struct config *config,
                        struct queue *queue)
{
    const struct pending_review *review = take(inquiry, queue);
    const json_t *reply = NULL;
    struct error error = {0};
    struct api api;

    if (!review)
        return;
    if (api_open(&error, config, config_source(config, queue->cluster), &api))
        reply = api_post(&error, deadline, &api, ACCESS_REVIEW_PATH, review_body(inquiry, review), NULL);
    settle(inquiry, review, reply, error);
    while (reply && ask_batch(inquiry, deadline, &api, queue))
        continue;
    while ((review = take(inquiry, queue)))
        list_add(&inquiry->unanswered, review);
}

static bool has_reviews(const struct inquiry *inquiry, const struct list *queues, size_t first)
{
    for (size_t i = first; i < queues->count; i++) {
        struct queue copy = *(const struct queue *)queues->at[i];

        if (take(inquiry, &copy))
            return true;
    }
    return false;
}

bool rbac_resolve(struct error *error, struct trace *trace, const struct deadline *deadline,
                  const struct config *config, const struct identity *identity, const struct login *login,
                  struct role_set *roles)
{
    struct inquiry inquiry = {.trace = trace, .identity = identity, .login = login, .roles = roles};
    const struct list queues = make_queues(&roles->pending);
    struct map *listed = map_new();

    for (size_t i = 0; i < queues.count; i++) {
        struct deadline share = *deadline;

        /* A cluster that hangs must leave time for another one's "yes". */
        if (has_reviews(&inquiry, &queues, i + 1))
            share.end_ms = (clock_steady_ms() + deadline->end_ms) / 2;
        ask_cluster(&inquiry, &share, config, (struct queue *)queues.at[i]);
    }
    FOR_EACH (const struct pending_review *review, &inquiry.unanswered) {
        if (matters(&inquiry, review) && map_put(listed, review->role->name, review))
            list_add(&roles->unanswered, review->role->name);
    }
    if (roles->unanswered.count == 0)
        return true;
    *error = inquiry.cause;
    roles->unanswered_cause = error_message(error);
    return false;
}

/* Asking RBAC about many identities at once, as `refresh` does. */

struct cluster {
    const struct config *config;
    const char *name;
    struct list questions;
    struct map *by_body;
};

const struct question *rbac_batch_add(struct rbac_batch *batch, const struct config *config,
                                      const struct identity *identity, const struct pending_review *review)
{
    const char *name = xformat("%s %s", review->rbac->cluster, config->node->file);
    const char *body =
        review_access_body(identity->username, &identity->groups, review->role->name, review->rbac->namespace);

    if (!batch->by_name)
        batch->by_name = map_new();

    struct cluster *cluster = (struct cluster *)map_get(batch->by_name, name);
    if (!cluster) {
        cluster = XCOPY((struct cluster){config, review->rbac->cluster, .by_body = map_new()});
        map_put(batch->by_name, name, cluster);
        list_add(&batch->clusters, cluster);
    }

    const struct question *question = map_get(cluster->by_body, body);
    if (!question) {
        question = XCOPY((struct question){body});
        map_put(cluster->by_body, body, question);
        list_add(&cluster->questions, question);
    }
    return question;
}

static bool record_batch_answer(struct error *error, const json_t *reply, const struct question *question)
{
    bool allowed;

    if (!reply || !review_allows(error, reply, &allowed))
        return false;
    ((struct question *)question)->is_refused = !allowed;
    return true;
}

/* Asks as many of the questions from `*next` on as the helper takes at once. */
static bool ask_some(struct error *error, const struct deadline *deadline, struct api *api,
                     const struct list *questions, size_t *next)
{
    const size_t first = *next;
    struct list bodies = {0};

    for (size_t size = 0; *next < questions->count && size < MAX_BATCH_BYTES && bodies.count < MAX_BATCH_QUESTIONS;) {
        const struct question *question = questions->at[(*next)++];

        list_add(&bodies, question->body);
        size += strlen(question->body);
    }

    const struct reply *replies = api_post_all(error, deadline, api, ACCESS_REVIEW_PATH, &bodies);
    bool answered = replies != NULL;
    for (size_t i = 0; replies && i < bodies.count; i++)
        answered &= record_batch_answer(error, api_read_reply(error, api, ACCESS_REVIEW_PATH, &replies[i]),
                                        questions->at[first + i]);
    return answered;
}

/* The first question goes alone, and within the config's timeout. It shows whether the cluster is there. */
static bool ask_in_batches(struct error *error, const struct cluster *cluster, int64_t time_ms)
{
    const int64_t timeout_ms = cluster->config->timeout * 1000;
    const struct deadline first = deadline_after(time_ms < timeout_ms ? time_ms : timeout_ms);
    const struct deadline rest = deadline_after(time_ms);
    const struct question *question = cluster->questions.at[0];
    struct api api;

    if (!api_open(error, cluster->config, config_source(cluster->config, cluster->name), &api))
        return false;

    bool answered =
        record_batch_answer(error, api_post(error, &first, &api, ACCESS_REVIEW_PATH, question->body, NULL), question);
    for (size_t next = 1; api.reply.status && next < cluster->questions.count;)
        answered &= ask_some(error, &rest, &api, &cluster->questions, &next);
    return answered;
}

bool rbac_batch_run(struct error *error, const struct rbac_batch *batch, int64_t time_ms)
{
    const int64_t end_ms = clock_steady_ms() + time_ms;
    struct list causes = {0};

    for (size_t i = 0; i < batch->clusters.count; i++) {
        const struct cluster *cluster = batch->clusters.at[i];

        if (!ask_in_batches(error, cluster, (end_ms - clock_steady_ms()) / (int64_t)(batch->clusters.count - i)))
            list_add(&causes, xformat("the cluster \"%s\" gave no answer: %s", cluster->name, error_message(error)));
    }
    return causes.count == 0 || FAIL(error, REASON_UNAVAILABLE, "%s", list_join(&causes, "; "));
}
