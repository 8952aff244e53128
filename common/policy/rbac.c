#include "common/policy/rbac.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/kube/review.h"

struct inquiry {
    const struct config *config;
    const struct identity *identity;
    const struct login *login;
    const struct holding *holding;
    struct map *apis;    /* by cluster name */
    struct map *settled; /* questions that were asked, and names of clusters that gave no answer */
};

static bool ask(struct job *job, struct inquiry *inquiry, const struct offer *offer, bool *allowed)
{
    const struct rbac *rbac = offer->rbac;
    const struct access_question question = {inquiry->identity->username, &inquiry->identity->groups, offer->role->name,
                                             rbac->namespace};
    struct api *api = (struct api *)map_get(inquiry->apis, rbac->cluster);

    if (!api && !(api = api_open(job, inquiry->config, config_source(inquiry->config, rbac->cluster))))
        return false;
    map_put(job, inquiry->apis, rbac->cluster, api);

    const json_t *reply = review_access(job, api, &question);
    return reply && review_allows(job, reply, allowed);
}

static void trace_answer(struct job *job, const struct offer *offer, bool answered, bool allowed)
{
    const struct rbac *rbac = offer->rbac;
    const char *where = rbac->namespace ? job_format(job, " in the namespace \"%s\"", rbac->namespace) : "";
    struct finding finding = {"rbac", allowed,
                              .detail = job_format(job, "the cluster \"%s\" %s the role \"%s\"%s", rbac->cluster,
                                                   allowed    ? "allows"
                                                   : answered ? "does not allow"
                                                              : "gave no answer about",
                                                   offer->role->name, where)};

    if (!answered)
        finding.fix = job_message(job);
    else if (!allowed)
        finding.fix =
            job_format(job, "grant the verb " RBAC_VERB " on " RBAC_RESOURCE "." RBAC_GROUP " named \"%s\" with a %s",
                       offer->role->name, rbac->namespace ? "RoleBinding there" : "ClusterRoleBinding");
    job_trace(job, &finding);
}

static const char *question_key(struct job *job, const struct offer *offer)
{
    const struct rbac *rbac = offer->rbac;

    return job_format(job, "%s %s %s", rbac->cluster, offer->role->name, rbac->namespace ? rbac->namespace : "");
}

static bool is_open(struct job *job, const struct inquiry *inquiry, const struct offer *offer)
{
    return roles_would_matter(inquiry->holding, offer->role, inquiry->login) &&
           !map_get(inquiry->settled, offer->rbac->cluster) && !map_get(inquiry->settled, question_key(job, offer));
}

/* A cluster that hangs must leave time for another one's "yes". */
static int64_t deadline_for(struct job *job, const struct inquiry *inquiry, size_t index)
{
    const struct list *offers = &inquiry->holding->offers;
    const struct offer *offer = offers->at[index];

    for (size_t i = index + 1; i < offers->count; i++) {
        const struct offer *later = offers->at[i];

        if (!text_is(later->rbac->cluster, offer->rbac->cluster) && is_open(job, inquiry, later))
            return (clock_steady_ms() + job->deadline_ms) / 2;
    }
    return job->deadline_ms;
}

bool rbac_resolve(struct job *job, const struct config *config, const struct identity *identity,
                  const struct login *login, struct holding *holding)
{
    if (holding->offers.count == 0)
        return true;

    struct inquiry inquiry = {config, identity, login, holding, map_new(job), map_new(job)};
    const int64_t deadline_ms = job->deadline_ms;
    bool all_answered = true;
    for (size_t i = 0; i < holding->offers.count && !job->starved; i++) {
        const struct offer *offer = holding->offers.at[i];
        bool allowed = false;

        if (!is_open(job, &inquiry, offer))
            continue;
        job->deadline_ms = deadline_for(job, &inquiry, i);

        bool answered = ask(job, &inquiry, offer, &allowed);
        job->deadline_ms = deadline_ms;
        map_put(job, inquiry.settled, answered ? question_key(job, offer) : offer->rbac->cluster, offer);
        all_answered &= answered;
        if (answered && allowed)
            roles_add(job, holding, offer->role, login);
        if (job->tracing)
            trace_answer(job, offer, answered, answered && allowed);
    }
    return !job->starved && (all_answered || holding->opens);
}
