/* Mistakes with drop-ins and ${hostname} that let the config load, but make a rule do nothing. */
#include <unistd.h>

#include "cli/admin/check.h"
#include "host/config/drop_ins.h"
#include "host/config/hostname.h"

static bool is_replaced(const char *outer, const char *key)
{
    return (text_is(outer, "clusters") && text_is(key, "audiences")) ||
           (text_is(outer, "issuers") && (text_is(key, "clientId") || text_is(key, "boundTo"))) ||
           (text_is(outer, "rbac") && text_is(key, "namespace"));
}

static void find_unexpanded(const struct node *node, const char *key, struct list *warnings)
{
    if (node->text && strstr(node->text, HOSTNAME_VARIABLE))
        check_warn(
            warnings, node,
            HOSTNAME_VARIABLE
            " is plain text in %s; it is replaced only in audiences, an issuer's clientId, boundTo and rbac.namespace",
            key);
    for (const struct entry *entry = node->first; entry; entry = entry->next) {
        const char *inner = entry->key ? entry->key->text : key;

        if (entry->key)
            find_unexpanded(entry->key, key, warnings);
        if (!is_replaced(key, inner))
            find_unexpanded(entry->value, inner, warnings);
    }
}

void check_fleet(const struct config *config, struct findings *found)
{
    struct list *warnings = &found->warnings;
    const char *path = config->node->file, *near_miss = xformat("%s.d", path);

    if (!text_is(near_miss, drop_ins_directory(path)) && access(near_miss, F_OK) == 0)
        list_add(&found->errors, xformat("%s is not read, so a ban in it does nothing; drop-ins belong in %s",
                                         near_miss, drop_ins_directory(path)));
    find_unexpanded(config->node, "the config", warnings);
    for (size_t i = 0; i < config->bindings.count; i++) {
        const struct rbac *rbac = ((const struct binding *)config->bindings.at[i])->rbac;

        if (rbac && rbac->namespace && strpbrk(rbac->namespace, "._"))
            check_warn(warnings, tree_place(rbac->node, "namespace"),
                       "no namespace can be called \"%s\", so only a ClusterRoleBinding gives these roles; a "
                       "namespace's name has no \".\" or \"_\"",
                       rbac->namespace);
    }
}
