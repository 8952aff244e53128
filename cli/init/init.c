#include "cli/init/init.h"

#include "cli/cli.h"
#include "common/https/https.h"
#include "common/util/text.h"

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

    const char *config = write_sources(&writer) ? writer_finish(&writer) : NULL;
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
