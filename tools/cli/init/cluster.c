/* init --kubeconfig. It calls the cluster just as a login will, so what works here works there. */
#include <string.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/base/trust.h"
#include "common/keys/origin.h"
#include "tools/cli/init/init.h"

static const char *ask_issuer(struct job *job, struct api *api)
{
    const json_t *document = api_get(job, api, DISCOVERY_PATH);
    const char *issuer = json_text(document, "issuer");

    if (issuer && text_is_https(issuer))
        return issuer;
    if (document)
        job_fail(job, REASON_UNAVAILABLE, "%s names no https URL as its issuer, but %s", api->access.server,
                 json_show(job, json_object_get(document, "issuer")));
    if (document || api->reply.status == 404)
        job_advise(job, "the server must be a kube-apiserver whose --service-account-issuer is an https URL");
    return NULL;
}

/* "prod" for EKS's "arn:aws:eks:REGION:ID:cluster/prod" and for kubeadm's "admin@prod". */
static const char *short_name(struct job *job, const char *context)
{
    struct list pieces = {0};

    text_split(job, context, "/@", &pieces);
    return pieces.count ? pieces.at[pieces.count - 1] : context;
}

bool init_cluster(struct page *page, const struct init_request *request)
{
    struct job *job = page->job;
    const char *path = file_absolute(job, request->kubeconfig), *issuer;
    struct kube_context context;
    struct list paths = {0};
    struct stat status;
    struct api api = {0}; /* without a cache, so a plugin's credential is not kept */

    if (!path || !list_add(job, &paths, path))
        return false;
    if (trust_path(job, path, false) == TRUST_UNSAFE)
        return ADVISE(job, "logins will read this file, so give init a copy in a safe place, such as "
                           "/etc/security/k8s_oidc/, with mode 0600");
    if (!kubeconfig_load(job, &paths, request->context, &context) || !access_for_context(job, &context, &api.access) ||
        !(issuer = ask_issuer(job, &api)))
        return false;

    page_line(page, "clusters:");

    const char *name = page_name(page, short_name(job, context.name));
    const char *audience =
        request->audience ? request->audience : job_format(job, "%s/%s", page_host_audience(page), name);
    page_key(page, "issuerUrl", issuer);
    page_line(page,
              "    # Clients ask for this: kubectl create token NAME --audience AUDIENCE\n"
              "    audiences: [%s]\n"
              "    # Each login asks the cluster with this credential. It needs only the ClusterRole\n"
              "    # system:auth-delegator, so do not leave an administrator's here.",
              page_quote(page, audience));
    if (stat(path, &status) == 0 && status.st_uid != 0)
        page_line(page, "    # This file is not root's, so logins that run as root (sshd, sudo) will refuse it.\n"
                        "    # For those, copy it as root to /etc/security/k8s_oidc/ and name the copy here.");
    page_key(page, "kubeconfig", path);
    page_key(page, "context", context.name);
    page_line(page, "    # JWKS would work while the cluster is down, but cannot see that a pod was deleted.\n"
                    "    verify: TokenReview\n");
    page_example(page, name, "users: [\"system:serviceaccount:NAMESPACE:NAME\"]");
    return true;
}
