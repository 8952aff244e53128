/* init --kubeconfig. It calls the cluster just as a login will, so what works here works there. */
#include <string.h>

#include "cli/init/init.h"
#include "common/util/file.h"
#include "common/util/safe_path.h"
#include "common/util/text.h"
#include "host/issuer/origin.h"

static const char *ask_issuer(struct error *error, struct api *api)
{
    const struct deadline deadline = deadline_after(INIT_TIMEOUT_MS);
    const json_t *document = api_get(error, &deadline, api, DISCOVERY_PATH);
    const char *issuer = json_text(document, "issuer");

    if (issuer && text_is_https(issuer))
        return issuer;
    if (document)
        error_set(error, REASON_UNAVAILABLE, "%s names no https URL as its issuer. It names %s", api->access.server,
                  json_show(json_object_get(document, "issuer")));
    if (document || api->reply.status == 404)
        error_advise(error, "the server must be a kube-apiserver whose --service-account-issuer is an https URL");
    return NULL;
}

/* "prod" for EKS's "arn:aws:eks:REGION:ID:cluster/prod" and for kubeadm's "admin@prod". */
static const char *short_name(const char *context)
{
    const struct list pieces = text_split(context, "/@");

    return pieces.count ? pieces.at[pieces.count - 1] : context;
}

bool init_cluster(struct config_writer *writer, const struct init_request *request)
{
    struct error *error = writer->error;
    const char *path = file_absolute(error, request->kubeconfig);
    struct kube_context context;
    struct list paths = {0};
    struct stat status;
    struct api api = {0}; /* without a cache, so a plugin's credential is not kept */

    if (!path)
        return false;
    list_add(&paths, path);
    if (safe_path_check(error, path, false) == PATH_UNSAFE)
        return ADVISE(error, "logins will read this file, so give init a copy in a safe place, such as "
                             "/etc/security/k8s_oidc/, with mode 0600");
    /* The new config will name the kubeconfig, so it is read as a login would read it. */
    if (!kubeconfig_load(error, file_open_safe, &paths, request->context, &context) ||
        !access_for_context(error, &context, &api.access))
        return false;

    const char *issuer = ask_issuer(error, &api);
    if (!issuer)
        return false;

    writer_line(writer, "clusters:");

    const char *name = writer_name(writer, short_name(context.name));
    const char *audience = request->audience ? request->audience : xformat("%s/%s", writer_host_audience(), name);
    writer_key(writer, "issuerUrl", issuer);
    writer_line(writer,
                "    # Clients ask for this: kubectl create token NAME --audience AUDIENCE\n"
                "    audiences: [%s]\n"
                "    # Each login asks the cluster with this credential. It needs only the ClusterRole\n"
                "    # system:auth-delegator, so do not leave an administrator's here.",
                writer_quote(writer, audience));
    if (stat(path, &status) == 0 && status.st_uid != 0)
        writer_line(writer, "    # This file is not root's, so logins that run as root (sshd, sudo) will refuse it.\n"
                            "    # For those, copy it as root to /etc/security/k8s_oidc/ and name the copy here.");
    writer_key(writer, "kubeconfig", path);
    writer_key(writer, "context", context.name);
    writer_line(writer, "    # JWKS would work while the cluster is down, but cannot see that a pod was deleted.\n"
                        "    verify: TokenReview\n");
    writer_example(writer, name, "users: [\"system:serviceaccount:NAMESPACE:NAME\"]");
    return true;
}
