#include "host/config/config.h"

#include <sys/stat.h>

#include "common/util/file.h"
#include "common/util/text.h"
#include "host/config/hostname.h"
#include "host/config/merge.h"
#include "host/config/rule.h"
#include "host/config/schema.h"

/* `hostname` is NULL for this host. */
static struct config *build(struct error *error, const struct node *root, const char *hostname)
{
    struct config *config = schema_read(error, &config_schema, root);

    if (!config)
        return NULL;
    config->hostname = hostname;
    config->no_host = hostname != NULL;
    return hostname_resolve(error, config) && finish_config(error, config) ? config : NULL;
}

static const struct config *build_from_files(struct error *error, const struct list *files, const char *hostname)
{
    const struct node *root = merge_files(error, files);
    struct config *config = root ? build(error, root, hostname) : NULL;

    for (size_t i = 0; config && i < files->count; i++)
        list_add(&config->paths, ((const struct config_file *)files->at[i])->path);
    return config;
}

const struct config *config_load(struct error *error, const char *path, wait_listener *listener)
{
    const char *absolute = file_absolute(error, path);
    struct list files;

    if (!absolute || !config_files_read(error, absolute, listener, &files))
        return NULL;
    return build_from_files(error, &files, NULL);
}

bool config_accepts_drop_in(struct error *error, const char *path, const struct config_file *drop_in)
{
    struct list files;

    if (!config_files_read(error, path, NULL, &files) || !config_files_have_room(error, &files, drop_in->content.size))
        return false;
    list_add(&files, drop_in);
    return build_from_files(error, &files, NULL) != NULL;
}

const struct config *config_from_tree(struct error *error, const struct node *root)
{
    return build(error, root, NULL);
}

const struct config *config_load_no_host(struct error *error, const char *path)
{
    struct list files;

    return config_files_read_copy(error, path, &files) ? build_from_files(error, &files, HOSTNAME_VARIABLE) : NULL;
}

const struct config *config_for_hostname(struct error *error, const struct node *root, const char *hostname)
{
    return build(error, root, hostname);
}

const struct source *config_source(const struct config *config, const char *name)
{
    return map_get(config->sources_by_name, name);
}

const struct role *config_role(const struct config *config, const char *name)
{
    return map_get(config->roles_by_name, name);
}

bool binding_has_expired(const struct binding *binding, int64_t now)
{
    return binding->until && binding->until_seconds <= now;
}

bool config_has_single_use(const struct config *config)
{
    for (size_t i = 0; i < config->sources.count; i++)
        if (((const struct source *)config->sources.at[i])->single_use.on_host)
            return true;
    return false;
}

bool source_uses_review(const struct source *source)
{
    return source->is_cluster && source->verify == VERIFY_TOKEN_REVIEW;
}

bool source_keys_from_api(const struct source *source)
{
    return source->is_cluster && source->verify == VERIFY_JWKS &&
           (source->kubeconfig || source->in_cluster == IN_CLUSTER_TRUE) &&
           !(source->discovery_url || source->jwks_url || source->jwks_file);
}

bool source_uses_api(const struct source *source)
{
    return source_uses_review(source) || source_keys_from_api(source) || source->answers_rbac || source->keeps_leases;
}

bool source_is_in_cluster(const struct source *source)
{
    struct stat status;

    if (source->in_cluster != IN_CLUSTER_AUTO)
        return source->in_cluster == IN_CLUSTER_TRUE;
    return source_uses_api(source) && !source->kubeconfig && stat(IN_CLUSTER_DIRECTORY, &status) == 0;
}

bool source_uses_email(const struct source *source)
{
    return rule_names_email(source->username_claim);
}
