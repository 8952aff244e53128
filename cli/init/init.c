/* `init`: prints a config for a cluster, for a provider, or from the settings of a cluster. */
#include "cli/init/init.h"

#include <string.h>

#include "cli/cli.h"
#include "common/https/https.h"
#include "common/util/file.h"
#include "common/util/safe_path.h"
#include "common/util/text.h"
#include "host/issuer/issuer.h"

/* --kubeconfig. This calls the cluster just as a login will, so what works here works there. */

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

static bool init_cluster(struct config_writer *writer, const struct init_request *request)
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

/* The command */

static struct init_request request;
static const char *ca_file;

static const char *usage_error(void)
{
    if ((request.kubeconfig != NULL) + (request.issuer != NULL) + (request.from != NULL) != 1)
        return "give exactly one of --kubeconfig, --issuer and --from";
    if (request.context && !request.kubeconfig)
        return "--context goes with --kubeconfig";
    if (ca_file && request.kubeconfig)
        return "--ca-file goes with --issuer or --from; a kubeconfig has its own CA";
    if (request.issuer && !text_is_https(request.issuer))
        return "--issuer is not a plain https URL; write it as https://HOST/PATH";
    if (request.audience && (!*request.audience || text_has_control(request.audience)))
        return "--audience is empty or holds a control character";
    return NULL;
}

static bool write_sources(struct config_writer *writer)
{
    if (ca_file) {
        request.ca = https_read_ca(writer->error, file_open_any, ca_file);
        if (!request.ca)
            return false;
    }
    if (request.kubeconfig)
        return init_cluster(writer, &request);
    if (request.issuer)
        return init_issuer(writer, &request);
    return init_from(writer, &request);
}

static int init(char **arguments)
{
    struct error error = {0};
    struct config_writer writer;
    const char *message = usage_error();

    (void)arguments;
    if (message)
        return cli_bad_usage(&init_command, message);
    writer_start(&error, &writer);

    const char *config = NULL;
    if (write_sources(&writer))
        config = writer_finish(&writer);
    if (!config)
        return cli_fail(&error, error.reason == REASON_CONFIG ? EXIT_NO : EXIT_CANNOT_TELL);
    fputs(config, stdout);
    return EXIT_YES;
}

static const struct cli_option options[] = {
    {"kubeconfig", "FILE", "ask this cluster for the issuer of its ServiceAccount tokens",
     .value = &request.kubeconfig},
    {"context", "NAME", "the kubeconfig's context (default: its current one)", .value = &request.context},
    {"issuer", "URL", "read this OIDC provider's discovery document", .value = &request.issuer},
    {"from", "FILE", "convert an AuthenticationConfiguration, --oidc-* flags or OKE's settings",
     .value = &request.from},
    {"audience", "AUDIENCE", "the audience or client ID of tokens for this host", .value = &request.audience},
    {"ca-file", "FILE", "the provider's private CA, to copy into the config", .value = &ca_file},
    {0},
};

const struct command init_command = {
    .name = "init",
    .usage = "(--kubeconfig FILE [--context NAME] | --issuer URL | --from FILE) [--audience AUDIENCE]",
    .summary = "Print a first config, which lets no one in yet.",
    .options = options,
    .uses_helper = true,
    .run = init,
};
