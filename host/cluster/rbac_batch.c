#include "host/cluster/rbac_batch.h"

#include "host/cluster/review.h"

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

static bool settle(struct error *error, const json_t *reply, const struct question *question)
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
        answered &=
            settle(error, api_read_reply(error, api, ACCESS_REVIEW_PATH, &replies[i]), questions->at[first + i]);
    return answered;
}

/* The first question goes alone, and within the config's timeout. It shows whether the cluster is there. */
static bool ask_cluster(struct error *error, const struct cluster *cluster, int64_t time_ms)
{
    const int64_t timeout_ms = cluster->config->timeout * 1000;
    const struct deadline first = deadline_after(time_ms < timeout_ms ? time_ms : timeout_ms);
    const struct deadline rest = deadline_after(time_ms);
    const struct question *question = cluster->questions.at[0];
    struct api api;

    if (!api_open(error, cluster->config, config_source(cluster->config, cluster->name), &api))
        return false;

    bool answered = settle(error, api_post(error, &first, &api, ACCESS_REVIEW_PATH, question->body, NULL), question);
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

        if (!ask_cluster(error, cluster, (end_ms - clock_steady_ms()) / (int64_t)(batch->clusters.count - i)))
            list_add(&causes, xformat("the cluster \"%s\" gave no answer: %s", cluster->name, error_message(error)));
    }
    return causes.count == 0 || FAIL(error, REASON_UNAVAILABLE, "%s", list_join(&causes, "; "));
}
