#include "common/policy/rbac.h"

#include "common/kube/review.h"

struct inquiry {
    const struct config *config;
    const struct identity *identity;
    struct map *apis;    /* by cluster name */
    struct map *settled; /* questions that were asked, and names of clusters that gave no answer */
};

static bool ask(struct job *job, struct inquiry *inquiry, const struct offer *offer, bool *allowed)
{
    const struct rbac *rbac = offer->rbac;
    const struct access_question question = {inquiry->identity->username, &inquiry->identity->groups,
                                             offer->role->name, rbac->namespace};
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
                              .detail =
                                  job_format(job, "the cluster \"%s\" %s the role \"%s\"%s", rbac->cluster,
                                             allowed    ? "allows"
                                             : answered ? "does not allow"
                                                        : "gave no answer about",
                                             offer->role->name, where)};

    if (!answered)
        finding.fix = job_message(job);
    else if (!allowed)
        finding.fix = job_format(
            job, "grant the verb " RBAC_VERB " on " RBAC_RESOURCE "." RBAC_GROUP " named \"%s\" with a %s",
            offer->role->name, rbac->namespace ? "RoleBinding there" : "ClusterRoleBinding");
    job_trace(job, &finding);
}

bool rbac_resolve(struct job *job, const struct config *config, const struct identity *identity,
                  const struct login *login, struct holding *holding)
{
    if (holding->offers.count == 0)
        return true;

    struct inquiry inquiry = {config, identity, map_new(job), map_new(job)};
    bool all_answered = true;
    for (size_t i = 0; i < holding->offers.count && !job->starved; i++) {
        const struct offer *offer = holding->offers.at[i];
        const struct rbac *rbac = offer->rbac;
        const char *question = job_format(job, "%s %s %s", rbac->cluster, offer->role->name,
                                          rbac->namespace ? rbac->namespace : "");
        bool allowed = false;

        if (!roles_would_matter(holding, offer->role, login) || map_get(inquiry.settled, question) ||
            map_get(inquiry.settled, rbac->cluster))
            continue;

        bool answered = ask(job, &inquiry, offer, &allowed);
        map_put(job, inquiry.settled, answered ? question : rbac->cluster, offer);
        all_answered &= answered;
        if (answered && allowed)
            roles_add(job, holding, offer->role, login);
        if (job->tracing)
            trace_answer(job, offer, answered, answered && allowed);
    }
    return !job->starved && (all_answered || holding->opens);
}
