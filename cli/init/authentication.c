/* kube-apiserver's AuthenticationConfiguration. An unknown key is an error: it could be a restriction. */
#include <stdlib.h>
#include <string.h>

#include "cli/init/oidc.h"
#include "common/https/https.h"
#include "common/util/text.h"

enum {
    MAX_AUTHENTICATORS = 64, /* as in kube-apiserver */
    MAX_DIGITS = 9,          /* of a duration in a config */
};

/* What the placeholders of a form matched: see take_form(). */
struct captures {
    const char *name;
    struct list strings;
    long number;
};

/*
 * CEL. A config can express a few fixed forms. Nothing is evaluated, and any other expression is an error.
 * Each take_ function returns the text after what it read, or NULL.
 */

static const char *take_name(const char *text, struct captures *captures)
{
    const size_t size = strspn(text, LOWER UPPER DIGITS "_");
    const char *name = text_slice(text, size);

    /* Kubernetes uses "__" to escape symbols in CEL names. */
    if (size == 0 || strchr(DIGITS, *text) || strstr(name, "__"))
        return NULL;
    if (captures->name && !text_is(captures->name, name))
        return NULL;
    captures->name = name;
    return text + size;
}

/* Only a string without escapes. */
static const char *take_string(const char *text, struct captures *captures)
{
    if (*text != '\'' && *text != '"')
        return NULL;

    const size_t size = strcspn(text + 1, (char[]){*text, '\\', '\r', '\n', '\0'});
    if (text[1 + size] != *text)
        return NULL;
    list_add(&captures->strings, text_slice(text + 1, size));
    return text + size + 2;
}

static const char *take_strings(const char *text, struct captures *captures)
{
    for (;;) {
        text = take_string(text, captures);
        if (!text)
            break;
        text += strspn(text, SPACES);
        if (*text != ',')
            break;
        text += 1 + strspn(text + 1, SPACES);
        if (*text == ']')
            break;
    }
    return text;
}

static const char *take_number(const char *text, struct captures *captures)
{
    const size_t size = strspn(text, DIGITS);

    if (size == 0 || size > MAX_DIGITS || *text == '0')
        return NULL;
    captures->number = strtol(text, NULL, 10);
    return text + size;
}

/*
 * In a form, a space is any white space or none. "@" is a name, and the same name each time. "$" is a string,
 * "*" is strings with commas between them, and "#" is a number above zero.
 */
static const char *take_form(const char *text, const char *form, struct captures *captures)
{
    text += strspn(text, SPACES);
    for (; text && *form; form++) {
        if (*form == ' ')
            text += strspn(text, SPACES);
        else if (*form == '@')
            text = take_name(text, captures);
        else if (*form == '$')
            text = take_string(text, captures);
        else if (*form == '*')
            text = take_strings(text, captures);
        else if (*form == '#')
            text = take_number(text, captures);
        else if (*text == *form)
            text++;
        else
            return NULL;
    }
    if (!text)
        return NULL;
    return text + strspn(text, SPACES);
}

static bool has_form(const char *text, const char *form, struct captures *captures)
{
    *captures = (struct captures){0};
    return text_is(take_form(text, form, captures), "");
}

static bool refuse(struct error *error, const char *path, const struct node *expression, const char *forms)
{
    return TREE_FAIL(error, expression,
                     "cannot convert %s.expression; this module has no CEL, and init converts only %s. Remove the "
                     "expression from a copy of the file. Then write the same rule by hand in the new config",
                     path, forms);
}

/* Reads claims.NAME, for which `prefix` becomes NULL, or 'PREFIX' + claims.NAME. `path` is for the message. */
static bool cel_mapping(struct error *error, const char *path, const struct node *expression, const char **claim,
                        const char **prefix)
{
    struct captures captures;

    if (!has_form(expression->text, "claims.@", &captures) && !has_form(expression->text, "$ + claims.@", &captures))
        return refuse(error, path, expression, "claims.NAME and 'PREFIX' + claims.NAME");
    *claim = captures.name;
    *prefix = captures.strings.count ? captures.strings.at[0] : NULL;
    return true;
}

/* Whether the rule has this form, alone or after a has() of the same claim. The form itself needs that claim. */
static bool is_claim_rule(const char *text, const char *form, struct captures *captures)
{
    return has_form(text, form, captures) || has_form(text, xformat("has( claims.@ ) && %s", form), captures);
}

/* Adds an expression of claimValidationRules to `oidc`. */
static bool cel_claim_rule(struct error *error, const struct node *expression, struct oidc *oidc)
{
    const char *text = expression->text;
    struct captures captures;

    if (is_claim_rule(text, "claims.@ == $", &captures) || is_claim_rule(text, "claims.@ in [ * ]", &captures))
        return oidc_require_any(error, oidc, expression, captures.name, &captures.strings, REPEAT_FAILS);
    if (is_claim_rule(text, "claims.@ == true", &captures) || is_claim_rule(text, "claims.@", &captures)) {
        if (!oidc->true_claims_by_name)
            oidc->true_claims_by_name = map_new();
        if (map_put(oidc->true_claims_by_name, captures.name, expression))
            list_add(&oidc->true_claims, captures.name);
        return true;
    }
    if (has_form(text, "claims.exp - claims.iat <= #", &captures)) {
        if (!oidc->max_lifetime || captures.number < oidc->max_lifetime)
            oidc->max_lifetime = captures.number;
        return true;
    }
    return refuse(error, "claimValidationRules", expression,
                  "claims.NAME == 'a', claims.NAME in ['a', 'b'], claims.NAME == true and claims.exp - "
                  "claims.iat <= SECONDS");
}

/* Accepts an expression of userValidationRules that refuses "system:" names, since every login refuses them. */
static bool cel_user_rule(struct error *error, const struct node *expression)
{
    static const char *const forms[] = {"! user.username.startsWith( $ )",
                                        "user.groups.all( @ , ! @.startsWith( $ ) )"};
    struct captures captures;

    for (size_t i = 0; i < COUNT(forms); i++)
        if (has_form(expression->text, forms[i], &captures) && list_has(&captures.strings, "system:"))
            return true;
    return refuse(error, "userValidationRules", expression,
                  "!user.username.startsWith('system:') and user.groups.all(g, !g.startsWith('system:'))");
}

/* The file's keys */

static bool ignore(struct error *error, const char *key, const struct node *value, void *out)
{
    (void)error, (void)key, (void)value, (void)out;
    return true;
}

/* Go reads "" as absent. */
static bool read_optional(struct error *error, const char *key, enum field_type type, const struct node *value,
                          void *out)
{
    if (text_is(value->text, ""))
        return true;
    return schema_read_value(error, &(struct field){.key = key, .type = type}, value, out);
}

static bool read_optional_text(struct error *error, const char *key, const struct node *value, void *out)
{
    return read_optional(error, key, FIELD_TEXT, value, out);
}

static bool read_optional_url(struct error *error, const char *key, const struct node *value, void *out)
{
    return read_optional(error, key, FIELD_URL, value, out);
}

/* issuer */

static bool finish_issuer_entry(struct error *error, void *object)
{
    struct oidc *oidc = object;
    const char *policy = tree_text(oidc->node, "audienceMatchPolicy");

    if (text_is(oidc->ca, ""))
        oidc->ca = NULL;
    if (oidc->ca && !https_is_ca(oidc->ca))
        return TREE_FAIL(error, tree_place(oidc->node, "certificateAuthority"),
                         "certificateAuthority holds no PEM certificate; give the PEM lines, not a path");
    if (text_is(policy, "MatchAny") || (oidc->audiences.count == 1 && (!policy || !*policy)))
        return true;
    return TREE_FAIL(error, tree_place(oidc->node, "audienceMatchPolicy"),
                     "audienceMatchPolicy must be MatchAny, or left out for a single audience");
}

static const struct field issuer_fields[] = {
    {"url", FIELD_URL, OIDC(url), .flags = REQUIRED},
    {"discoveryURL", FIELD_CUSTOM, OIDC(discovery_url), .read = read_optional_url},
    {"certificateAuthority", FIELD_ANY_TEXT, OIDC(ca)},
    {"audiences", FIELD_TEXTS, OIDC(audiences), .flags = REQUIRED | NOT_EMPTY},
    {"audienceMatchPolicy", FIELD_CUSTOM, .read = ignore},
    {"egressSelectorType", FIELD_CUSTOM, .read = ignore}, /* only about the API server's network */
    {0},
};

static const struct schema issuer_schema = {
    .what = "issuer", .size = sizeof(struct oidc), .fields = issuer_fields, .finish = finish_issuer_entry};

/* claimMappings */

struct mapping {
    const struct node *node;
    const char *claim, *prefix, *expression;
    bool joined; /* the expression is 'PREFIX' + claims.NAME */
};

static const struct field mapping_fields[] = {
    {"claim", FIELD_CUSTOM, offsetof(struct mapping, claim), .read = read_optional_text},
    {"prefix", FIELD_ANY_TEXT, .offset = offsetof(struct mapping, prefix)},
    {"expression", FIELD_ANY_TEXT, offsetof(struct mapping, expression), .fallback = ""},
    {0},
};

static bool convert_expression(struct error *error, const char *path, struct mapping *mapping)
{
    const struct node *expression = tree_get(mapping->node, "expression");

    if (mapping->claim || (mapping->prefix && *mapping->prefix))
        return TREE_FAIL(error, expression, "%s has an expression beside its claim or prefix; keep one", path);
    if (!cel_mapping(error, path, expression, &mapping->claim, &mapping->prefix))
        return false;
    mapping->joined = mapping->prefix != NULL;
    if (!mapping->joined)
        mapping->prefix = "";
    return true;
}

static bool read_mapping(struct error *error, const char *key, const struct node *value, void *out)
{
    const char *path = xformat("claimMappings.%s", key);
    const struct schema schema = {.what = path, .size = sizeof(struct mapping), .fields = mapping_fields};
    struct mapping *mapping = schema_read(error, &schema, value);

    if (!mapping)
        return false;
    if (*mapping->expression && !convert_expression(error, path, mapping))
        return false;
    if (mapping->claim && !mapping->prefix && !text_is(key, "uid"))
        return TREE_FAIL(error, value, "%s needs a prefix beside its claim; write prefix: \"\" for none", path);
    if (mapping->prefix && text_has_control(mapping->prefix))
        return TREE_FAIL(error, tree_place(value, "prefix"), "%s.prefix holds a control character; remove it", path);
    *(struct mapping *)out = *mapping;
    return true;
}

struct mappings {
    const struct node *node;
    struct mapping username, groups, uid;
};

static bool finish_mappings(struct error *error, void *object)
{
    const struct mapping *username = &((const struct mappings *)object)->username;

    if (!username->claim)
        return TREE_FAIL(error, username->node, "claimMappings.username needs the key \"claim\"; add it");
    if (!text_is(username->prefix, "-"))
        return true;
    return TREE_FAIL(error, tree_place(username->node, "prefix"),
                     "cannot convert claimMappings.username.prefix: Kubernetes puts \"-\" before each name, but this "
                     "module reads it as no prefix; write \"\" for none");
}

static const struct field mappings_fields[] = {
    {"username", FIELD_CUSTOM, offsetof(struct mappings, username), .flags = REQUIRED, .read = read_mapping},
    {"groups", FIELD_CUSTOM, offsetof(struct mappings, groups), .read = read_mapping},
    {"uid", FIELD_CUSTOM, offsetof(struct mappings, uid), .read = read_mapping},
    {"extra", FIELD_CUSTOM, .read = ignore}, /* nothing on a host reads these */
    {0},
};

static const struct schema mappings_schema = {
    .what = "claimMappings", .size = sizeof(struct mappings), .fields = mappings_fields, .finish = finish_mappings};

/* claimValidationRules and userValidationRules */

struct claim_rule {
    const struct node *node;
    const char *claim, *value, *expression;
};

static const struct field rule_fields[] = {
    {"claim", FIELD_CUSTOM, offsetof(struct claim_rule, claim), .read = read_optional_text},
    {"requiredValue", FIELD_ANY_TEXT, offsetof(struct claim_rule, value), .fallback = ""},
    {"expression", FIELD_ANY_TEXT, offsetof(struct claim_rule, expression), .fallback = ""},
    {"message", FIELD_CUSTOM, .read = ignore},
    {0},
};

static const struct schema rule_schema = {
    .what = "a rule of claimValidationRules", .size = sizeof(struct claim_rule), .fields = rule_fields};

static bool convert_rule(struct error *error, const struct claim_rule *rule, struct oidc *oidc)
{
    const struct node *expression = tree_get(rule->node, "expression");

    if (!*rule->expression)
        return oidc_require(error, oidc, rule->node, rule->claim, rule->value, REPEAT_FAILS);
    if (rule->claim || *rule->value)
        return TREE_FAIL(error, expression, "a rule has an expression beside its claim or requiredValue; keep one");
    return cel_claim_rule(error, expression, oidc);
}

static const struct field user_rule_fields[] = {
    {"expression", FIELD_ANY_TEXT, offsetof(struct claim_rule, expression), .flags = REQUIRED},
    {"message", FIELD_CUSTOM, .read = ignore},
    {0},
};

static bool finish_user_rule(struct error *error, void *object)
{
    const struct claim_rule *rule = object;

    return cel_user_rule(error, tree_get(rule->node, "expression"));
}

static const struct schema user_rule_schema = {.what = "a rule of userValidationRules",
                                               .size = sizeof(struct claim_rule),
                                               .fields = user_rule_fields,
                                               .finish = finish_user_rule};

/* jwt */

struct authenticator {
    const struct node *node;
    struct oidc *oidc;
    const struct mappings *mappings;
    struct list rules, user_rules;
};

static bool finish_authenticator(struct error *error, void *object)
{
    const struct authenticator *entry = object;
    struct oidc *oidc = entry->oidc;

    oidc->algorithms = oidc_all_algorithms;
    oidc->username_claim = entry->mappings->username.claim;
    oidc->username_prefix = entry->mappings->username.prefix;
    oidc->groups_claim = entry->mappings->groups.claim;
    oidc->groups_prefix = entry->mappings->groups.prefix;
    oidc->uid_claim = entry->mappings->uid.claim;
    if (oidc->groups_claim && *entry->mappings->groups.expression)
        oidc->groups_form = entry->mappings->groups.joined ? GROUPS_STRING : GROUPS_PRESENT;

    const struct node *extra = tree_get(entry->mappings->node, "extra");
    oidc->has_extra = extra && extra->first;
    FOR_EACH (const struct claim_rule *rule, &entry->rules)
        if (!convert_rule(error, rule, oidc))
            return false;
    FOR_EACH (const char *claim, &oidc->true_claims)
        if (oidc_requires(oidc, claim))
            return TREE_FAIL(error, entry->node, "a claim is required as a boolean and as a string; keep one");
    return true;
}

#define ENTRY(member) .offset = offsetof(struct authenticator, member)

static const struct field authenticator_fields[] = {
    {"issuer", FIELD_OBJECT, ENTRY(oidc), .flags = REQUIRED, .schema = &issuer_schema},
    {"claimMappings", FIELD_OBJECT, ENTRY(mappings), .flags = REQUIRED, .schema = &mappings_schema},
    {"claimValidationRules", FIELD_OBJECTS, ENTRY(rules), .schema = &rule_schema},
    {"userValidationRules", FIELD_OBJECTS, ENTRY(user_rules), .schema = &user_rule_schema},
    {0},
};

static const struct schema authenticator_schema = {.what = "an entry of jwt",
                                                   .size = sizeof(struct authenticator),
                                                   .fields = authenticator_fields,
                                                   .finish = finish_authenticator};

/* Refuses rules that wrong indentation has put at the top level. Other keys are allowed there, for anchors. */
static bool check_top_level(struct error *error, const struct node *root)
{
    static const char *const rules[] = {"claimValidationRules", "userValidationRules"};

    for (size_t i = 0; i < COUNT(rules); i++)
        if (tree_get(root, rules[i]))
            return TREE_FAIL(error, tree_place(root, rules[i]), "%s belongs in an entry of jwt; indent it", rules[i]);
    return true;
}

bool authentication_read(struct error *error, const struct node *root, struct list *out)
{
    const struct node *jwt = tree_get(root, "jwt");
    struct list urls = {0};

    if (!check_top_level(error, root) || (jwt && !schema_expect(error, "jwt", jwt, NODE_LIST)))
        return false;
    if (!jwt || jwt->count == 0)
        return TREE_FAIL(error, tree_place(root, "jwt"),
                         "there is no entry under jwt, so the cluster trusts no issuer");
    if (jwt->count > MAX_AUTHENTICATORS)
        return TREE_FAIL(error, jwt, "jwt has more than the limit of %d entries", MAX_AUTHENTICATORS);

    for (const struct node_entry *entry = jwt->first; entry; entry = entry->next) {
        const struct node *node = oidc_normalize(error, entry->value, NULL);

        if (!node)
            return false;

        const struct authenticator *found = schema_read(error, &authenticator_schema, node);
        if (!found)
            return false;
        if (list_has(&urls, found->oidc->url))
            return TREE_FAIL(error, node, "the issuer of this entry is repeated; keep one");
        list_add(&urls, found->oidc->url);
        list_add(out, found->oidc);
    }
    return true;
}
