/* The keys of the config, as tables for yaml_schema.h. The table for a deny rule is in entries.c. */
#include "host/config/schema.h"

#include <stdlib.h>
#include <string.h>

#include "common/nolibs/provisional.h"
#include "common/util/text.h"
#include "host/config/config.h"

/* ownAccount */

/* systemd's list of uid ranges leaves this one unused. It is above those of containers and of /etc/subuid. */
static const struct uid_range default_uid_range = {.first = 1879048192, .last = 2147352575};

/* 0 for anything but a plain number. YAML may read a leading 0 as octal. */
static long long read_uid(const struct node_entry *entry)
{
    const char *text = entry->value->text;

    if (!text || *text == '0' || !text_only(text, DIGITS))
        return 0;
    return strtoll(text, NULL, 10);
}

static bool read_uid_range(struct error *error, const char *key, const struct node *value, void *out)
{
    long long first = 0, last = 0;

    if (value->kind == NODE_LIST && value->count == 2) {
        first = read_uid(value->first);
        last = read_uid(value->first->next);
    }
    if (!provisional_range_is_valid(first, last))
        return TREE_FAIL(error, value,
                         "%s must be the first and the last uid, as in [2000000, 2999999]; keep it within %d to %d, "
                         "and leave out 65534 and 65535",
                         key, LOWEST_NEW_UID, HIGHEST_NEW_UID);
    *(struct uid_range *)out = (struct uid_range){.first = (uid_t)first, .last = (uid_t)last};
    return true;
}

static bool finish_own_account(struct error *error, void *object)
{
    struct own_account *own = object;

    FOR_EACH (const char *pattern, &own->match) {
        const char *star = strchr(pattern, '*');

        if (!star || strchr(star + 1, '*'))
            return TREE_FAIL(error, tree_place(own->node, "match"),
                             "match needs exactly one \"*\" in each pattern; put it in place of the account's name, as "
                             "in \"*@example.com\"");
    }
    if (own->shell && !provisional_path_is_valid(own->shell))
        return TREE_FAIL(error, tree_place(own->node, "shell"),
                         "shell must be an absolute path without \":\"; write it as in /bin/bash");
    if (!own->uid_range.first)
        own->uid_range = default_uid_range;
    return true;
}

static const struct field own_account_fields[] = {
    {"match", FIELD_TEXTS, offsetof(struct own_account, match), .flags = REQUIRED | NOT_EMPTY | OR_ONE},
    {"memberOf", FIELD_TEXT, offsetof(struct own_account, member_of), .flags = REQUIRED},
    {"create", FIELD_BOOL, offsetof(struct own_account, create)},
    {"uidRange", FIELD_CUSTOM, offsetof(struct own_account, uid_range), .read = read_uid_range},
    {"shell", FIELD_TEXT, offsetof(struct own_account, shell)},
    {0},
};

static const struct schema own_account_schema = {.what = "ownAccount",
                                                 .size = sizeof(struct own_account),
                                                 .fields = own_account_fields,
                                                 .finish = finish_own_account};

/* Maps whose keys the administrator chooses */

/* Reads a map into a list. `read_entry` makes one item from each entry. */
static bool read_table(struct error *error, const char *key, const struct node *value, struct list *out,
                       const void *(*read_entry)(struct error *, const struct node_entry *))
{
    if (!schema_expect(error, key, value, NODE_MAP))
        return false;
    for (const struct node_entry *entry = value->first; entry; entry = entry->next) {
        const void *item = read_entry(error, entry);

        if (!item)
            return false;
        list_add(out, item);
    }
    return true;
}

bool read_rules(struct error *error, const char *key, const struct node *value, void *out)
{
    return read_table(error, key, value, out, rule_read);
}

/* Sources */

static bool is_account_pattern(const char *pattern)
{
    const char *colon = strchr(pattern, ':');

    if (!colon || !text_only(colon + 1, KUBE_NAME_BYTES))
        return false;

    const char *namespace = text_slice(pattern, (size_t)(colon - pattern));
    return text_is(namespace, "*") || text_only(namespace, KUBE_NAME_BYTES);
}

static const void *read_account_roles(struct error *error, const struct node_entry *entry)
{
    const struct field roles = {.key = entry->key->text, .type = FIELD_TEXTS};
    struct account_roles *out = xalloc(sizeof(*out));

    *out = (struct account_roles){.node = entry->value, .pattern = entry->key->text};
    if (!is_account_pattern(out->pattern)) {
        tree_fail(error, entry->key,
                  "\"%s\" in serviceAccountRoles can match no ServiceAccount; write \"NAMESPACE:NAME\" or \"*:NAME\", "
                  "or bind the group system:serviceaccounts:NAMESPACE",
                  out->pattern);
        return NULL;
    }
    if (!schema_read_value(error, &roles, entry->value, &out->roles))
        return NULL;
    return out;
}

static bool read_service_account_roles(struct error *error, const char *key, const struct node *value, void *out)
{
    return read_table(error, key, value, out, read_account_roles);
}

static const struct field device_flow_fields[] = {
    {"clientId", FIELD_TEXT, .offset = offsetof(struct device_flow, client_id)},
    {"scopes", FIELD_TEXTS, .offset = offsetof(struct device_flow, scopes)},
    {"clientSecretFile", FIELD_PATH, .offset = offsetof(struct device_flow, client_secret_file)},
    {"endpoint", FIELD_URL, .offset = offsetof(struct device_flow, endpoint)},
    {"qrCode", FIELD_BOOL, .offset = offsetof(struct device_flow, qr_code), .fallback = "true"},
    {0},
};

static const struct schema device_flow_schema = {
    .what = "deviceFlow", .size = sizeof(struct device_flow), .fields = device_flow_fields};

static const struct field lease_store_fields[] = {
    {"cluster", FIELD_TEXT, offsetof(struct lease_store, cluster), .flags = REQUIRED},
    {"namespace", FIELD_TEXT, offsetof(struct lease_store, namespace), .flags = REQUIRED},
    {0},
};

static bool read_single_use(struct error *error, const char *key, const struct node *value, void *out)
{
    static const struct schema schema = {
        .what = "singleUse", .size = sizeof(struct lease_store), .fields = lease_store_fields};
    struct single_use *single_use = out;

    if (value->kind == NODE_MAP) {
        single_use->leases = schema_read(error, &schema, value);
        return single_use->leases != NULL;
    }
    if (!schema_read_value(IGNORE_ERROR, &(struct field){.key = key, .type = FIELD_BOOL}, value, &single_use->on_host))
        return TREE_FAIL(error, value, "%s must be true or false, or {cluster: NAME, namespace: NAME}", key);
    return true;
}

#define SOURCE(member) .offset = offsetof(struct source, member)

static const struct field source_fields[] = {
    {"name", FIELD_NAME, SOURCE(name), .flags = REQUIRED},
    {"issuerUrl", FIELD_URL, SOURCE(issuer_url), .flags = REQUIRED},
    {"issuerAliases", FIELD_TEXTS, SOURCE(issuers)},
    {"discoveryUrl", FIELD_URL, SOURCE(discovery_url)},
    {"jwksUrl", FIELD_URL, SOURCE(jwks_url)},
    {"jwksFile", FIELD_PATH, SOURCE(jwks_file)},
    {"caFile", FIELD_PATH, SOURCE(ca_file)},
    {"caData", FIELD_ANY_TEXT, SOURCE(ca_data)},
    {"proxy", FIELD_PROXY, SOURCE(proxy)},
    {"signingAlgorithms", FIELD_TEXTS, SOURCE(algorithms), .flags = NOT_EMPTY},
    {"requiredClaims", FIELD_CUSTOM, SOURCE(required_claims), .read = read_rules},
    {"maxLifetime", FIELD_DURATION, SOURCE(max_lifetime)},
    {"ownAccount", FIELD_OBJECT, SOURCE(own_account), .schema = &own_account_schema},
    {"singleUse", FIELD_CUSTOM, SOURCE(single_use), .read = read_single_use},
    {0},
};

static const struct field issuer_fields[] = {
    {"clientId", FIELD_TEXTS, SOURCE(audiences), .flags = NOT_EMPTY | OR_ONE},
    {"boundClientId", FIELD_TEXT, SOURCE(bound_client_id)},
    {"boundTo", FIELD_TEXTS, SOURCE(bound_to), .flags = NOT_EMPTY | OR_ONE},
    {"maxSignInAge", FIELD_DURATION, SOURCE(max_sign_in_age)},
    {"authorizedParties", FIELD_TEXTS, SOURCE(authorized_parties), .flags = OR_ONE},
    {"usernameClaim", FIELD_TEXT, SOURCE(username_claim), .fallback = "sub"},
    {"usernamePrefix", FIELD_ANY_TEXT, SOURCE(username_prefix)},
    {"lowercaseUsername", FIELD_BOOL, SOURCE(lowercase_username)},
    {"assumeEmailVerified", FIELD_BOOL, SOURCE(assume_email_verified)},
    {"groupsClaim", FIELD_TEXT, SOURCE(groups_claim)},
    {"groupsPrefix", FIELD_ANY_TEXT, SOURCE(groups_prefix), .fallback = ""},
    {"deviceFlow", FIELD_OBJECT, SOURCE(device_flow), .schema = &device_flow_schema},
    {0},
};

static const char *const verify_choices[] = {[VERIFY_TOKEN_REVIEW] = "TokenReview", [VERIFY_JWKS] = "JWKS", NULL};
static const char *const in_cluster_choices[] = {
    [IN_CLUSTER_AUTO] = "auto", [IN_CLUSTER_TRUE] = "true", [IN_CLUSTER_FALSE] = "false", NULL};

static const struct field cluster_fields[] = {
    {"audiences", FIELD_TEXTS, SOURCE(audiences), .flags = REQUIRED | NOT_EMPTY},
    {"verify", FIELD_CHOICE, SOURCE(verify), .fallback = "TokenReview", .choices = verify_choices},
    {"inCluster", FIELD_CHOICE, SOURCE(in_cluster), .fallback = "auto", .choices = in_cluster_choices},
    {"server", FIELD_URL, SOURCE(server)},
    {"kubeconfig", FIELD_PATH, SOURCE(kubeconfig)},
    {"context", FIELD_TEXT, SOURCE(context)},
    {"renewToken", FIELD_BOOL, SOURCE(renew_token)},
    {"serviceAccountRoles", FIELD_CUSTOM, SOURCE(service_account_roles), .read = read_service_account_roles},
    {"defaultRoles", FIELD_TEXTS, SOURCE(default_roles)},
    {0},
};

static const struct schema issuer_schema = {.what = "an issuer",
                                            .size = sizeof(struct source),
                                            .fields = source_fields,
                                            .more_fields = issuer_fields,
                                            .finish = finish_issuer};
static const struct schema cluster_schema = {.what = "a cluster",
                                             .size = sizeof(struct source),
                                             .fields = source_fields,
                                             .more_fields = cluster_fields,
                                             .finish = finish_cluster};

/* Bindings and roles */

static const struct field rbac_fields[] = {
    {"cluster", FIELD_TEXT, offsetof(struct rbac, cluster), .flags = REQUIRED},
    {"namespace", FIELD_TEXT, .offset = offsetof(struct rbac, namespace)},
    {0},
};

static const struct schema rbac_schema = {.what = "rbac", .size = sizeof(struct rbac), .fields = rbac_fields};

#define BINDING(member) .offset = offsetof(struct binding, member)

static const struct field binding_fields[] = {
    {"from", FIELD_TEXT, BINDING(from), .flags = REQUIRED},
    {"roles", FIELD_TEXTS, BINDING(roles), .flags = REQUIRED},
    {"users", FIELD_TEXTS, BINDING(users)},
    {"groups", FIELD_TEXTS, BINDING(groups)},
    {"claims", FIELD_CUSTOM, BINDING(claims), .read = read_rules},
    {"everyone", FIELD_BOOL, BINDING(everyone)},
    {"until", FIELD_TEXT, BINDING(until)},
    {"rbac", FIELD_OBJECT, BINDING(rbac), .schema = &rbac_schema},
    {0},
};

static const struct schema binding_schema = {
    .what = "a binding", .size = sizeof(struct binding), .fields = binding_fields, .finish = finish_binding};

#define ROLE(member) .offset = offsetof(struct role, member)

static const struct field role_fields[] = {
    {"services", FIELD_TEXTS, ROLE(services), .flags = REQUIRED},
    {"accounts", FIELD_TEXTS, ROLE(accounts)},
    {"ownAccount", FIELD_BOOL, ROLE(own_account)},
    {"unixGroups", FIELD_TEXTS, ROLE(unix_groups)},
    {"maxSession", FIELD_DURATION, ROLE(max_session)},
    {"useSession", FIELD_DURATION, ROLE(use_session)},
    {0},
};

static const void *read_role(struct error *error, const struct node_entry *entry)
{
    static const struct schema schema = {
        .what = "a role", .size = sizeof(struct role), .fields = role_fields, .finish = finish_role};
    static const struct field name = {.key = "a role's name", .type = FIELD_NAME};
    struct role *role = schema_read(error, &schema, entry->value);

    if (!role || !schema_read_value(error, &name, entry->key, &role->name))
        return NULL;
    return role;
}

static bool read_roles(struct error *error, const char *key, const struct node *value, void *out)
{
    return read_table(error, key, value, out, read_role);
}

/* The top level */

#define CACHE(member) .offset = offsetof(struct cache_settings, member)

static const struct field cache_fields[] = {
    {"dir", FIELD_PATH, CACHE(directory), .fallback = "/var/cache/pam-k8s-oidc"},
    {"ttl", FIELD_DURATION, CACHE(ttl), .fallback = "15m"},
    {"maxStale", FIELD_DURATION, CACHE(max_stale), .fallback = "6h"},
    {0},
};

static const struct schema cache_schema = {
    .what = "cache", .size = sizeof(struct cache_settings), .fields = cache_fields};

#define CONFIG(member) .offset = offsetof(struct config, member)

static const char *const versions[] = {"1", NULL};

static const struct field config_fields[] = {
    {"version", FIELD_CHOICE, CONFIG(version), .flags = REQUIRED, .choices = versions},
    {"timeout", FIELD_DURATION, CONFIG(timeout)},
    {"cache", FIELD_OBJECT, CONFIG(cache), .fallback = "{}", .schema = &cache_schema},
    {"stateDir", FIELD_PATH, CONFIG(state_directory), .fallback = "/var/lib/pam-k8s-oidc"},
    {"issuers", FIELD_OBJECTS, CONFIG(sources), .schema = &issuer_schema},
    {"clusters", FIELD_OBJECTS, CONFIG(sources), .schema = &cluster_schema},
    {"bindings", FIELD_OBJECTS, CONFIG(bindings), .schema = &binding_schema},
    {"roles", FIELD_CUSTOM, CONFIG(roles), .read = read_roles},
    {"deny", FIELD_OBJECTS, CONFIG(deny), .schema = &deny_rule_schema},
    {0},
};

const struct schema config_schema = {.what = "the config", .size = sizeof(struct config), .fields = config_fields};
