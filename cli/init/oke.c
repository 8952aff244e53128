/* Oracle OKE's openIdConnectTokenAuthenticationConfig, which stands for kube-apiserver's flags or file. */
#include <string.h>

#include "cli/init/oidc.h"
#include "common/https/https.h"
#include "common/nolibs/bounds.h"
#include "common/util/text.h"

const char *oke_key(const char *key)
{
    char *out = xalloc(strlen(key) + 1), *end = out;

    for (; *key; key++) {
        if (strchr("-_", *key) && key[1] && strchr(LOWER, key[1])) {
            key++;
            *end++ = UPPER[*key - 'a'];
        } else {
            *end++ = *key;
        }
    }
    return out;
}

static bool read_ca(struct error *error, const char *key, const struct node *value, void *out)
{
    const char **ca = out;
    struct field field = {.key = key, .type = FIELD_BASE64};

    if (value->text && https_is_ca(value->text))
        field.type = FIELD_ANY_TEXT;
    if (!schema_read_value(error, &field, value, ca))
        return false;
    if (!https_is_ca(*ca))
        return TREE_FAIL(error, value, "%s holds no PEM certificate", key);
    return true;
}

static bool read_algorithms(struct error *error, const char *key, const struct node *value, void *oidc)
{
    if (!schema_expect(error, key, value, NODE_LIST))
        return false;
    for (const struct node_entry *entry = value->first; entry; entry = entry->next)
        if (!schema_expect(error, "an algorithm", entry->value, NODE_TEXT) ||
            !oidc_allow_algorithms(error, oidc, entry->value))
            return false;
    return true;
}

struct required_claim {
    const struct node *node;
    const char *key, *value;
};

static const struct field claim_fields[] = {
    {"key", FIELD_TEXT, offsetof(struct required_claim, key), .flags = REQUIRED},
    {"value", FIELD_ANY_TEXT, offsetof(struct required_claim, value), .fallback = ""},
    {0},
};

static const struct schema claim_schema = {
    .what = "a required claim", .size = sizeof(struct required_claim), .fields = claim_fields};

static bool read_claim(struct error *error, const struct node *node, struct oidc *oidc)
{
    if (node->kind == NODE_TEXT)
        return oidc_require_pair(error, oidc, node, REPEAT_FAILS);

    const struct required_claim *claim = schema_read(error, &claim_schema, node);
    if (!claim)
        return false;
    return oidc_require(error, oidc, node, claim->key, claim->value, REPEAT_FAILS);
}

static bool read_claims(struct error *error, const char *key, const struct node *value, void *oidc)
{
    if (!schema_expect(error, key, value, NODE_LIST))
        return false;
    for (const struct node_entry *entry = value->first; entry; entry = entry->next)
        if (!read_claim(error, entry->value, oidc))
            return false;
    return true;
}

/* A custom field without an offset is handed the whole structure. */
static const struct field fields[] = {
    {"issuerUrl", FIELD_URL, OIDC(url), .flags = REQUIRED},
    {"clientId", FIELD_TEXTS, OIDC(audiences), .flags = REQUIRED | NOT_EMPTY | OR_ONE},
    {"usernameClaim", FIELD_TEXT, OIDC(username_claim)},
    {"usernamePrefix", FIELD_TEXT, OIDC(username_prefix)},
    {"groupsClaim", FIELD_TEXT, OIDC(groups_claim)},
    {"groupsPrefix", FIELD_TEXT, OIDC(groups_prefix)},
    {"caCertificate", FIELD_CUSTOM, OIDC(ca), .read = read_ca},
    {"signingAlgorithms", FIELD_CUSTOM, .read = read_algorithms},
    {"requiredClaim", FIELD_CUSTOM, .read = read_claims},
    {"requiredClaims", FIELD_CUSTOM, .read = read_claims},
    {0},
};

static const struct schema schema = {
    .what = "openIdConnectTokenAuthenticationConfig", .size = sizeof(struct oidc), .fields = fields, .foreign = true};

bool oke_is_setting(const char *key)
{
    for (const struct field *field = fields; field->key; field++)
        if (text_is(key, field->key))
            return true;
    return text_is(key, "configurationFile");
}

/* An unknown key is an error: it could be a restriction. So is one that configurationFile would override. */
static bool check_keys(struct error *error, const struct node *settings, bool has_file)
{
    struct list known = {0};

    for (const struct field *field = fields; field->key; field++)
        list_add(&known, field->key);
    for (const struct node_entry *entry = settings->first; entry; entry = entry->next) {
        const char *key = entry->key->text;

        if (text_is(key, "isOpenIdConnectAuthEnabled") || text_is(key, "configurationFile"))
            continue;
        if (!list_has(&known, key))
            return TREE_FAIL(error, entry->key, "unknown key in %s; %s", schema.what,
                             schema_suggest(key, &known, "its keys are"));
        if (has_file && (entry->value->first || (entry->value->text && *entry->value->text)))
            return TREE_FAIL(error, entry->key, "%s cannot be used together with configurationFile; keep one", key);
    }
    return true;
}

static bool read_file(struct error *error, const struct node *encoded, size_t *inner_weight, struct list *out)
{
    const char *name = xformat("%s:%u: configurationFile", encoded->file, encoded->line);
    struct bytes content;

    if (!encoded->text || !base64_decode(encoded->text, strlen(encoded->text), &content))
        return TREE_FAIL(error, encoded, "configurationFile is not base64; encode the file with: base64 -w0");

    const struct node *root = tree_parse(error, name, content);
    if (!root)
        return false;
    *inner_weight += root->weight;
    if (*inner_weight > MAX_YAML_VALUES)
        return TREE_FAIL(error, encoded, TOO_MUCH_INNER_YAML);
    return authentication_read(error, root, out);
}

bool oke_read(struct error *error, const struct node *settings, size_t *inner_weight, struct list *out)
{
    static const struct field switch_field = {.key = "isOpenIdConnectAuthEnabled", .type = FIELD_BOOL};
    const struct node *flag = NULL;
    bool enabled = settings->kind != NODE_NULL;

    if (!schema_expect(error, schema.what, settings, NODE_MAP))
        return false;
    /* Before the nulls are dropped, since a null switch is off. */
    for (const struct node_entry *entry = settings->first; entry; entry = entry->next)
        if (text_is(oke_key(entry->key->text), switch_field.key))
            flag = entry->value;
    settings = oidc_normalize(error, settings, oke_key);
    if (!settings)
        return false;

    const struct node *file = tree_get(settings, "configurationFile");
    bool has_file = file && !text_is(file->text, "");
    if (flag && flag->kind == NODE_NULL)
        enabled = false;
    else if (flag && !schema_read_value(error, &switch_field, flag, &enabled))
        return false;
    if (!enabled)
        return TREE_FAIL(error, flag ? flag : settings,
                         "isOpenIdConnectAuthEnabled is not true, so the cluster trusts no issuer; use --issuer");
    if (!check_keys(error, settings, has_file))
        return false;
    if (has_file)
        return read_file(error, file, inner_weight, out);

    struct oidc *oidc = schema_read(error, &schema, settings);
    if (!oidc)
        return false;
    oidc_apply_flag_defaults(oidc);
    list_add(out, oidc);
    return true;
}
