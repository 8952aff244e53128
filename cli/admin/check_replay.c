/* Says of each issuer whether another host could replay the tokens that it receives. */
#include "cli/admin/check.h"
#include "host/config/bound_client.h"
#include "host/config/hostname.h"

/* The members of a key that is a list or one value, as they are in the file: with ${hostname}. */
static struct list as_written(const struct source *source, const char *key)
{
    const struct node *node = tree_get(source->node, key);
    struct list texts = {0};

    if (node && node->text)
        list_add(&texts, node->text);
    for (const struct entry *entry = node ? node->first : NULL; entry; entry = entry->next)
        list_add(&texts, entry->value->text);
    return texts;
}

/* Those members that are the same on every host with this config. */
static struct list fixed_members(const struct source *source, const char *key)
{
    const struct list all = as_written(source, key);
    struct list fixed = {0};

    for (size_t i = 0; i < all.count; i++)
        if (!strstr(all.at[i], HOSTNAME_VARIABLE) && !text_is(all.at[i], ADDRESS_AUDIENCE))
            list_add(&fixed, all.at[i]);
    return fixed;
}

void check_shared_names(const struct config *config, struct list *warnings)
{
    for (size_t i = 0; i < config->sources.count; i++) {
        const struct source *source = config->sources.at[i];
        const struct list fixed = fixed_members(source, "boundTo");

        if (config->no_host && fixed.count)
            check_warn(warnings, tree_place(source->node, "boundTo"),
                       "all hosts with this config would share %s in boundTo, and could replay each other's tokens; "
                       "use " HOSTNAME_VARIABLE,
                       list_show(&fixed));
    }
}

/* On a host, a fixed name is that host's own. Under --no-host, the config is meant for many. */
static bool shares_names(const struct config *config, const struct source *issuer)
{
    return config->no_host && fixed_members(issuer, "boundTo").count;
}

static void print_issuer(const struct config *config, const struct source *issuer)
{
    const struct list shared = fixed_members(issuer, "clientId");

    cli_print(stdout, "tokens from %s", issuer->name);
    if (issuer->bound_client_id)
        cli_print(stdout, "    for \"%s\": bound to %s; %s", issuer->bound_client_id,
                  list_join(&issuer->bound_to, ", "),
                  shares_names(config, issuer) ? "another host with this config could replay them"
                                               : "a host with other names cannot replay them");
    if (shared.count)
        cli_print(stdout, "    for %s: not bound; another host with the same clientId could replay them",
                  list_show(&shared));
    for (size_t i = 0; i < issuer->audiences.count; i++)
        if (!list_has(&shared, issuer->audiences.at[i]))
            cli_print(stdout, "    for \"%s\": this host's own audience; a host with another name cannot replay them",
                      (const char *)issuer->audiences.at[i]);
}

void check_print_replay(const struct config *config)
{
    bool has_issuer = false;

    for (size_t i = 0; i < config->sources.count; i++) {
        const struct source *source = config->sources.at[i];

        if (source->is_cluster)
            continue;
        print_issuer(config, source);
        has_issuer = true;
    }
    if (has_issuer)
        putchar('\n');
}

json_t *check_replay_as_json(const struct config *config)
{
    json_t *issuers = json_array();

    for (size_t i = 0; i < config->sources.count; i++) {
        const struct source *source = config->sources.at[i];

        if (source->is_cluster)
            continue;

        json_t *issuer = json_object();
        json_set_text(issuer, "source", source->name);
        json_object_set_new(issuer, "clientId", json_from_list(&source->audiences));
        json_set_text(issuer, "boundClientId", source->bound_client_id);
        json_object_set_new(issuer, "boundTo", json_from_list(&source->bound_to));
        json_object_set_new(issuer, "replayable",
                            json_boolean(shares_names(config, source) || fixed_members(source, "clientId").count));
        json_array_append_new(issuers, issuer);
    }
    return issuers;
}
