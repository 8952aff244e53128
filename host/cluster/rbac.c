/*
 * Asking RBAC which roles an identity has. A login and `refresh` both use ask_cluster(). Without an answer, a login
 * does not get the role, and `refresh` ends no session.
 */
#include <string.h>
#include <sys/param.h>

#include "host/cluster/cluster.h"

/* The limits of one batch. A reply repeats its review, and all replies must fit in the helper's frame. */
enum {
    MAX_BATCH_REVIEWS = 1000,
    MAX_BATCH_BYTES = 2 * 1024 * 1024,
};

/* A login that waits for RBAC. */
struct rbac_login {
    struct trace *trace;
    const struct identity *identity;
    const struct login *login;
    struct role_set *roles;
    struct list unanswered; /* of struct access_review */
};

/* The reviews for one cluster. */
struct review_queue {
    const struct config *config;
    const char *cluster;
    struct rbac_login *login; /* NULL for `refresh` */
    struct list reviews;      /* of struct access_review */
    struct map *by_key;
    size_t next;        /* the index at which take_next() goes on */
    bool has_failed;    /* some review got no answer */
    struct error cause; /* of the latest failure */
};

/* Building the reviews */

static struct review_queue *find_or_add_queue(struct rbac_batch *batch, const struct config *config,
                                              const char *cluster)
{
    const char *name = xformat("%s %s", cluster, config->node->file);

    if (!batch->by_name)
        batch->by_name = map_new();

    struct review_queue *queue = (struct review_queue *)map_get(batch->by_name, name);
    if (!queue) {
        queue = XCOPY((struct review_queue){.config = config, .cluster = cluster, .by_key = map_new()});
        map_put(batch->by_name, name, queue);
        list_add(&batch->clusters, queue);
    }
    return queue;
}

/* Reviews with the same `key` ask the same, so the queue holds only the first. */
static const struct access_review *find_or_add_review(struct review_queue *queue, const char *key,
                                                      struct access_review review)
{
    const struct access_review *queued = map_get(queue->by_key, key);

    if (!queued) {
        queued = XCOPY(review);
        map_put(queue->by_key, key, queued);
        list_add(&queue->reviews, queued);
    }
    return queued;
}

static const char *make_body(const struct identity *identity, const struct pending_review *pending)
{
    return review_access_body(identity->username, &identity->groups, pending->role->name, pending->rbac->namespace);
}

/* A login may send few of its reviews, so each gets its body only when it is sent. */
static const char *body_to_send(const struct review_queue *queue, const struct access_review *review)
{
    if (queue->login)
        return make_body(queue->login->identity, &review->pending);
    return review->body;
}

static bool could_change_login(const struct rbac_login *login, const struct access_review *review)
{
    return roles_would_matter(login->roles, review->pending.role, login->login);
}

/* The next review to send, or NULL. A login skips the roles that can no longer change it. */
static struct access_review *take_next(struct review_queue *queue)
{
    while (queue->next < queue->reviews.count) {
        struct access_review *review = (struct access_review *)queue->reviews.at[queue->next++];

        if (!queue->login || could_change_login(queue->login, review))
            return review;
    }
    return NULL;
}

/* Reading the answers */

/* The step that `explain` shows for one review. */
static struct error describe_answer(const struct review_queue *queue, const struct access_review *review)
{
    const char *cluster = queue->cluster, *namespace = review->pending.rbac->namespace;
    const char *role = review->pending.role->name, *where = "", *binding = "ClusterRoleBinding";
    struct error step;

    if (namespace) {
        where = xformat(" in the namespace \"%s\"", namespace);
        binding = "RoleBinding there";
    }
    if (review->answer == RBAC_ALLOWED) {
        error_set(&step, REASON_OK, "the cluster \"%s\" allows the role \"%s\"%s", cluster, role, where);
    } else if (review->answer == RBAC_REFUSED) {
        error_set(&step, REASON_NO_ROLE, "the cluster \"%s\" does not allow the role \"%s\"%s", cluster, role, where);
        error_advise(&step, "grant the verb " RBAC_VERB " on " RBAC_RESOURCE "." RBAC_GROUP " named \"%s\" with a %s",
                     role, binding);
    } else {
        error_set(&step, REASON_UNAVAILABLE, "the cluster \"%s\" gave no answer about the role \"%s\"%s", cluster, role,
                  where);
        error_advise(&step, "%s", error_message(&queue->cause));
    }
    return step;
}

/* If `reply` is NULL, `error` says why. A login gets an allowed role at once, which may spare it later reviews. */
static void record_answer(struct review_queue *queue, struct access_review *review, const json_t *reply,
                          struct error error)
{
    struct rbac_login *login = queue->login;
    bool allowed = false;

    if (!reply || !review_allows(&error, reply, &allowed)) {
        queue->has_failed = true;
        queue->cause = error;
    } else if (allowed) {
        review->answer = RBAC_ALLOWED;
    } else {
        review->answer = RBAC_REFUSED;
    }

    if (!login)
        return;
    if (review->answer == RBAC_ALLOWED)
        roles_add(login->roles, review->pending.role, login->login);
    if (review->answer == RBAC_UNANSWERED)
        list_add(&login->unanswered, review);
    trace_add(login->trace, "rbac", describe_answer(queue, review));
}

/* Posting the reviews */

/* Sends as many of the next reviews as the helper takes at once. Returns false if the helper failed. */
static bool post_batch(struct review_queue *queue, const struct deadline *deadline, struct api *api)
{
    struct list reviews = {0}, bodies = {0};
    struct error error = {0};
    size_t size = 0;

    while (size < MAX_BATCH_BYTES && reviews.count < MAX_BATCH_REVIEWS) {
        const struct access_review *review = take_next(queue);

        if (!review)
            break;

        const char *body = body_to_send(queue, review);
        list_add(&reviews, review);
        list_add(&bodies, body);
        size += strlen(body);
    }
    if (reviews.count == 0)
        return true;

    const struct reply *replies = api_post_all(&error, deadline, api, ACCESS_REVIEW_PATH, &bodies);
    for (size_t i = 0; i < reviews.count; i++) {
        const json_t *reply = NULL;

        if (replies)
            reply = api_read_reply(&error, api, ACCESS_REVIEW_PATH, &replies[i]);
        record_answer(queue, (struct access_review *)reviews.at[i], reply, error);
    }
    return replies != NULL;
}

/*
 * The first review goes alone, by `first_deadline`. It shows that the cluster is there and that the credential works,
 * and its answer often decides a login. The other reviews go in batches, by `deadline`.
 *
 * A login gives up if the first request or the helper fails, because someone is waiting. `refresh` gives up only if
 * the first request gets no HTTP reply. Otherwise one review that always fails would keep other people's sessions open.
 */
static void ask_cluster(struct review_queue *queue, const struct deadline *first_deadline,
                        const struct deadline *deadline)
{
    struct access_review *first = take_next(queue);
    const json_t *reply = NULL;
    struct error error = {0};
    struct api api;

    if (!first)
        return;
    if (api_open(&error, queue->config, config_source(queue->config, queue->cluster), &api))
        reply = api_post(&error, first_deadline, &api, ACCESS_REVIEW_PATH, body_to_send(queue, first), NULL);
    record_answer(queue, first, reply, error);
    if (api.reply.status == 0 || (queue->login && !reply))
        return;

    while (queue->next < queue->reviews.count) {
        bool is_posted = post_batch(queue, deadline, &api);

        if (queue->login && !is_posted)
            return;
    }
}

/* For a login */

static struct list make_login_queues(const struct config *config, struct rbac_login *login)
{
    struct rbac_batch batch = {0};

    FOR_EACH (const struct pending_review *pending, &login->roles->pending) {
        struct review_queue *queue = find_or_add_queue(&batch, config, pending->rbac->cluster);
        const char *namespace = pending->rbac->namespace ? pending->rbac->namespace : "";
        const char *key = xformat("%s %s", pending->role->name, namespace);

        queue->login = login;
        find_or_add_review(queue, key, (struct access_review){.pending = *pending});
    }
    return batch.clusters;
}

/* Whether a queue from the index `first` on has a review to send. */
static bool has_reviews(const struct list *queues, size_t first)
{
    for (size_t i = first; i < queues->count; i++) {
        struct review_queue copy = *(const struct review_queue *)queues->at[i];

        if (take_next(&copy))
            return true;
    }
    return false;
}

bool rbac_resolve(struct error *error, struct trace *trace, const struct deadline *deadline,
                  const struct config *config, const struct identity *identity, const struct login *login,
                  struct role_set *roles)
{
    struct rbac_login waiting = {.trace = trace, .identity = identity, .login = login, .roles = roles};
    const struct list queues = make_login_queues(config, &waiting);
    struct map *listed = map_new();
    struct error cause = {0};

    for (size_t i = 0; i < queues.count; i++) {
        struct review_queue *queue = (struct review_queue *)queues.at[i];
        struct deadline share = *deadline;

        /* A cluster that hangs must leave time for another cluster's "yes". */
        if (has_reviews(&queues, i + 1))
            share.end_ms = (clock_steady_ms() + deadline->end_ms) / 2;
        ask_cluster(queue, &share, &share);
        if (queue->has_failed)
            cause = queue->cause;
        for (const struct access_review *unsent; (unsent = take_next(queue));)
            list_add(&waiting.unanswered, unsent);
    }
    FOR_EACH (const struct access_review *review, &waiting.unanswered) {
        const char *role = review->pending.role->name;

        if (could_change_login(&waiting, review) && map_put(listed, role, review))
            list_add(&roles->unanswered, role);
    }
    if (roles->unanswered.count == 0)
        return true;
    *error = cause;
    roles->unanswered_cause = error_message(error);
    return false;
}

/* For `refresh` */

const struct access_review *rbac_batch_add(struct rbac_batch *batch, const struct config *config,
                                           const struct identity *identity, const struct pending_review *pending)
{
    struct review_queue *queue = find_or_add_queue(batch, config, pending->rbac->cluster);
    const char *body = make_body(identity, pending);

    return find_or_add_review(queue, body, (struct access_review){.pending = *pending, .body = body});
}

bool rbac_batch_run(struct error *error, const struct rbac_batch *batch, int64_t time_ms)
{
    const int64_t end_ms = clock_steady_ms() + time_ms;
    struct list causes = {0};

    for (size_t i = 0; i < batch->clusters.count; i++) {
        struct review_queue *queue = (struct review_queue *)batch->clusters.at[i];
        const int64_t share_ms = (end_ms - clock_steady_ms()) / (int64_t)(batch->clusters.count - i);
        const struct deadline first_deadline = deadline_after(MIN(share_ms, queue->config->timeout * 1000));
        const struct deadline deadline = deadline_after(share_ms);

        ask_cluster(queue, &first_deadline, &deadline);
        if (queue->has_failed)
            list_add(&causes,
                     xformat("the cluster \"%s\" gave no answer: %s", queue->cluster, error_message(&queue->cause)));
    }
    if (causes.count)
        return FAIL(error, REASON_UNAVAILABLE, "%s", list_join(&causes, "; "));
    return true;
}
