/* The input is a config. If it loads, an identity from each source tries each role's first login. */
#include <string.h>

#include "common/nolibs/bounds.h"
#include "common/oidc/jws.h"
#include "host/config/schema.h"
#include "host/policy/policy.h"
#include "tests/fuzz/fuzz.h"

#define FILE_NAME "/fuzz/config.yaml"

enum {
    MAX_TRIED = 3 /* of sources, and of roles */
};

static const char claims_text[] =
    "{\"sub\":\"system:serviceaccount:ops:admin\",\"email\":\"ann@example.com\",\"email_verified\":true,"
    "\"groups\":[\"sre\"],\"ref\":\"refs/tags/v1\",\"run\":7,\"a/b\":{\"~\":[\"x\"]},"
    "\"kubernetes.io\":{\"namespace\":\"ops\",\"serviceaccount\":{\"name\":\"admin\"}}}";

/* Whether the tree, with its aliases expanded, is within the limits and has no repeated key. */
static bool is_sound_tree(const struct node *node, unsigned depth, size_t *values)
{
    unsigned count = 0;

    if (++*values > MAX_YAML_VALUES || depth > MAX_NESTING || !node->line ||
        !node->text != (node->kind == NODE_LIST || node->kind == NODE_MAP))
        return false;
    for (const struct node_entry *entry = node->first; entry; entry = entry->next, count++)
        if (!entry->key != (node->kind == NODE_LIST) ||
            (entry->key && tree_get(node, entry->key->text) != entry->value) ||
            !is_sound_tree(entry->value, depth + 1, values))
            return false;
    return count == node->count;
}

static bool is_https_or_absent(const char *url)
{
    return !url || (text_after(url, "https://") && text_is_word(url));
}

static bool is_sound_source(const struct config *config, const struct source *source)
{
    for (size_t i = 0; i < source->algorithms.count; i++)
        if (!algorithm_find(source->algorithms.at[i]))
            return false;
    for (size_t i = 0; config->sources.at[i] != source; i++) {
        const struct source *other = config->sources.at[i];

        if (list_shared(&source->issuers, &other->issuers) &&
            list_shared(&source->all_audiences, &other->all_audiences))
            return false;
    }
    return config_source(config, source->name) == source && source->all_audiences.count && source->algorithms.count &&
           list_has(&source->issuers, source->issuer_url) && is_https_or_absent(source->issuer_url) &&
           is_https_or_absent(source->discovery_url) && is_https_or_absent(source->jwks_url) &&
           is_https_or_absent(source->server) && (source->max_lifetime > 0 || source_uses_review(source)) &&
           (!source->jwks_file || *source->jwks_file == '/');
}

static bool is_sound_binding(const struct config *config, const struct binding *binding)
{
    for (size_t i = 0; i < binding->roles.count; i++)
        if (!config_role(config, binding->roles.at[i]))
            return false;
    return config_source(config, binding->from) &&
           (binding->everyone || binding->names_members || binding->claims.count || binding->rbac) &&
           (!binding->rbac || config_source(config, binding->rbac->cluster)->is_cluster);
}

static bool some_role_lists(const struct config *config, const struct role_set *roles, const struct login *login)
{
    for (size_t i = 0; i < roles->names.count; i++) {
        const struct role *role = config_role(config, roles->names.at[i]);

        if (list_has(&role->accounts, login->account) &&
            (list_has(&role->services, login->service) || list_has(&role->services, "*")))
            return true;
    }
    return false;
}

static bool opens_without_last_binding(struct config config, const struct identity *identity, const struct login *login)
{
    config.bindings.count -= config.bindings.count > 0;
    return roles_collect(&config, identity, login, FIXED_NOW).allows_login;
}

static void try_login(struct error *error, struct trace *trace, const struct config *config,
                      const struct identity *identity, const struct role *role)
{
    const struct login login = {role->accounts.count ? role->accounts.at[0] : "ann",
                                role->services.count ? role->services.at[0] : "sshd", "it is someone else's"};
    const struct role_set roles = roles_collect(config, identity, &login, FIXED_NOW);

    EXPECT(roles.allows_login == some_role_lists(config, &roles, &login));
    EXPECT(roles.allows_login || !roles.unix_groups.count);
    EXPECT(roles.allows_login || !opens_without_last_binding(*config, identity, &login));
    if (!roles.allows_login)
        refuse_no_role(error, trace, config, identity, &login, &roles);
}

static void try_source(struct error *error, struct trace *trace, const struct config *config,
                       const struct source *source, const json_t *claims)
{
    const struct token token = {.claims = claims, .expires = {true, FIXED_NOW + 1}};
    struct identity identity;

    if (!identity_of_token(error, trace, source, &token, FIXED_NOW, &identity))
        return;
    for (size_t i = 0; i < config->roles.count && i < MAX_TRIED; i++)
        try_login(error, trace, config, &identity, config->roles.at[i]);
}

/* A form feed, which YAML does not allow, starts a drop-in. */
static struct list split_files(struct bytes input)
{
    struct list files = {0};

    for (const char *end; (end = memchr(input.data, '\f', input.size));) {
        size_t size = (size_t)(end - input.data);

        list_add(&files, XCOPY((struct config_file){FILE_NAME, {text_slice(input.data, size), size}}));
        input = (struct bytes){end + 1, input.size - size - 1};
    }
    list_add(&files, XCOPY((struct config_file){FILE_NAME, input}));
    return files;
}

bool fuzz_config(struct error *error, struct bytes input)
{
    const struct list files = split_files(input);
    const struct node *root = merge_files(error, &files);
    const struct config *config = root ? config_from_tree(error, root) : NULL;

    EXPECT(!root || files.count > 1 || is_sound_tree(root, 0, &(size_t){0}));
    if (!config) {
        EXPECT(failure_has_place(error, FILE_NAME));
        return false;
    }
    EXPECT(config->timeout > 0 && config->timeout <= MAX_TIMEOUT_SECONDS);
    for (size_t i = 0; i < config->sources.count; i++)
        EXPECT(is_sound_source(config, config->sources.at[i]));
    for (size_t i = 0; i < config->bindings.count; i++)
        EXPECT(is_sound_binding(config, config->bindings.at[i]));

    const json_t *claims = json_read_object(error, bytes_of(claims_text), REASON_MALFORMED, "the claims");
    struct trace trace = {.enabled = true};
    for (size_t i = 0; claims && i < config->sources.count && i < MAX_TRIED; i++)
        try_source(error, &trace, config, config->sources.at[i], claims);
    return true;
}
