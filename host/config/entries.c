/* Checks within one source, binding, role, claim rule or deny rule. A key that could have no effect is an error. */
#include <string.h>

#include "common/https/https.h"
#include "common/nolibs/bounds.h"
#include "common/oidc/jws.h"
#include "common/util/text.h"
#include "host/config/config.h"
#include "host/config/schema.h"

enum {
    DEFAULT_MAX_LIFETIME = 24 * 60 * 60
};

static const char *const key_locations[] = {"discoveryUrl", "jwksUrl", "jwksFile"};

/* Claim rules */

/* Fails if a claim name is empty, or is a JSON Pointer with a bad escape. */
static bool check_claim_name(struct error *error, const struct node *place, const char *name)
{
    if (!*name)
        return TREE_FAIL(error, place, "a claim's name is empty; give one");
    if (*name != '/')
        return true;
    for (const char *tilde = strchr(name, '~'); tilde; tilde = strchr(tilde + 1, '~'))
        if (tilde[1] != '0' && tilde[1] != '1')
            return TREE_FAIL(error, place, "\"%s\" is not a JSON Pointer; write \"~\" as ~0 and \"/\" as ~1", name);
    return true;
}

bool rule_names_email(const char *name)
{
    return name && (text_is(name, "email") || text_is(name, "/email") || text_after(name, "/email/"));
}

static bool refuse_test(struct error *error, const struct rule *rule, const struct node *node)
{
    const char *problem = "the wrong form";

    if (node->kind == NODE_MAP && node->count == 1)
        problem = xformat("an unknown or empty key \"%s\"", node->first->key->text);
    return TREE_FAIL(error, node,
                     "the rule for the claim \"%s\" has %s; write a value, [a, b], {glob: \"a*\"} or {contains: a}, "
                     "and name a nested claim as /outer/inner",
                     rule->claim, problem);
}

static bool read_test(struct error *error, struct rule *rule, const struct node *node)
{
    struct rule_test *test = xalloc(sizeof(*test));

    if (node->kind == NODE_TEXT)
        *test = (struct rule_test){.kind = RULE_VALUE, .text = node->text};
    else if (node->count == 1 && tree_text(node, "glob"))
        *test = (struct rule_test){.kind = RULE_GLOB, .text = tree_text(node, "glob")};
    else if (node->count == 1 && tree_text(node, "contains"))
        *test = (struct rule_test){.kind = RULE_CONTAINS, .text = tree_text(node, "contains")};
    else
        return refuse_test(error, rule, node);
    list_add(&rule->tests, test);
    return true;
}

const void *rule_read(struct error *error, const struct node_entry *entry)
{
    const struct node_entry only = {.value = entry->value};
    const struct node_entry *first = entry->value->kind == NODE_LIST ? entry->value->first : &only;
    struct rule *rule = xalloc(sizeof(*rule));

    if (!check_claim_name(error, entry->key, entry->key->text))
        return NULL;
    rule->claim = entry->key->text;
    for (const struct node_entry *test = first; test; test = test->next)
        if (!read_test(error, rule, test->value))
            return NULL;
    return rule;
}

const char *rule_show(const struct rule *rule)
{
    static const char *const prefixes[] = {
        [RULE_VALUE] = "", [RULE_GLOB] = "a match of ", [RULE_CONTAINS] = "a list with "};
    struct list texts = {0};

    FOR_EACH (const struct rule_test *test, &rule->tests)
        list_add(&texts, xformat("%s\"%s\"", prefixes[test->kind], test->text));
    if (texts.count == 0)
        return "a member of an empty list";
    return list_join(&texts, " or ");
}

/* Deny rules */

static bool check_tokens(struct error *error, const struct deny_rule *rule)
{
    if (!rule->names_tokens)
        return true;
    for (const struct node_entry *entry = tree_get(rule->node, "tokens")->first; entry; entry = entry->next)
        if (strlen(entry->value->text) != TOKEN_ID_DIGITS || !text_only(entry->value->text, DIGITS "abcdefABCDEF"))
            return TREE_FAIL(error, entry->value,
                             "tokens takes ids of %d hex digits; copy \"token\" from the audit line, or from explain "
                             "--json",
                             TOKEN_ID_DIGITS);
    return true;
}

static bool finish_date(struct error *error, struct deny_rule *rule)
{
    const char *fraction = strchr(rule->issued_before, '.');

    if (!date_parse(rule->issued_before, &rule->issued_before_seconds))
        return TREE_FAIL(error, tree_place(rule->node, "issuedBefore"),
                         "issuedBefore is not a date with a time and a zone; write it as 2030-01-31T14:00:00Z");
    /* Round a fraction up, since a token from the start of that second was issued before the date. */
    if (fraction && strspn(fraction + 1, "0") < strspn(fraction + 1, DIGITS))
        rule->issued_before_seconds++;
    return true;
}

static bool finish_deny_rule(struct error *error, void *object)
{
    struct deny_rule *rule = object;
    const struct node *node = rule->node;
    const char *needs_from = tree_get(node, "claims") ? "claims" : "groups";

    rule->names_members = tree_get(node, "users") || tree_get(node, "groups");
    rule->names_tokens = tree_get(node, "tokens");
    if (tree_get(node, "claims") && rule->claims.count == 0)
        return TREE_FAIL(error, tree_place(node, "claims"), "claims is empty; add a rule, or remove the key");
    if (!rule->names_members && !rule->names_tokens && !rule->claims.count && !rule->issued_before)
        return TREE_FAIL(error, node,
                         "a deny rule needs a condition; add users, groups, claims, tokens or issuedBefore");
    if (tree_get(node, needs_from) && !rule->from)
        return TREE_FAIL(error, tree_place(node, needs_from),
                         "a deny rule with %s needs from, or it would deny every other source's tokens for lack of "
                         "the claim; add from: SOURCE",
                         needs_from);
    if (!check_tokens(error, rule))
        return false;
    if (rule->issued_before)
        return finish_date(error, rule);
    return true;
}

#define DENY(member) .offset = offsetof(struct deny_rule, member)

static const struct field deny_rule_fields[] = {
    {"from", FIELD_TEXT, DENY(from)},
    {"users", FIELD_TEXTS, DENY(users)},
    {"groups", FIELD_TEXTS, DENY(groups)},
    {"claims", FIELD_CUSTOM, DENY(claims), .read = read_rules},
    {"tokens", FIELD_TEXTS, DENY(tokens)},
    {"issuedBefore", FIELD_TEXT, DENY(issued_before)},
    {0},
};

const struct schema deny_rule_schema = {
    .what = "a deny rule", .size = sizeof(struct deny_rule), .fields = deny_rule_fields, .finish = finish_deny_rule};

/* Sources, bindings and roles */

static bool finish_algorithms(struct error *error, struct source *source)
{
    const struct list known = algorithm_names();

    FOR_EACH (const char *algorithm, &source->algorithms)
        if (!list_has(&known, algorithm))
            return TREE_FAIL(error, tree_place(source->node, "signingAlgorithms"),
                             "signingAlgorithms cannot hold \"%s\"; choose from %s", algorithm,
                             list_join(&known, ", "));
    if (source->algorithms.count == 0)
        source->algorithms = known;
    return true;
}

static bool check_ca(struct error *error, const struct source *source)
{
    const struct node *place = tree_place(source->node, "caData");

    if (source->ca_data && source->ca_file)
        return TREE_FAIL(error, place, "both caFile and caData give the CA; keep one");
    if (source->ca_data && !https_is_ca(source->ca_data))
        return TREE_FAIL(error, place,
                         "caData holds no PEM certificate; write \"caData: |\" and the PEM lines below it");
    return true;
}

static bool finish_source(struct error *error, struct source *source)
{
    const char *location = NULL;

    for (size_t i = 0; i < COUNT(key_locations); i++) {
        const char *key = key_locations[i];

        if (!tree_get(source->node, key))
            continue;
        if (location)
            return TREE_FAIL(error, tree_place(source->node, key), "both %s and %s say where keys come from; keep one",
                             location, key);
        if (source_uses_review(source))
            return TREE_FAIL(error, tree_place(source->node, key),
                             "%s has no use with TokenReview; remove it, or set verify: JWKS", key);
        location = key;
    }

    const struct node *rules = tree_get(source->node, "requiredClaims");
    if (rules && rules->kind == NODE_NULL) /* as when its last rule has been commented out */
        return TREE_FAIL(error, rules, "requiredClaims is empty; add a rule, or remove the key to require none");
    if (source->issuers.count > MAX_ALIASES || source->audiences.count > MAX_AUDIENCES)
        return TREE_FAIL(error, source->node,
                         "more than the limit of %d issuerAliases or %d audiences; use several sources", MAX_ALIASES,
                         MAX_AUDIENCES);

    if (!tree_get(source->node, "maxLifetime"))
        source->max_lifetime = source_uses_review(source) ? 0 : DEFAULT_MAX_LIFETIME;
    else if (source->max_lifetime == 0)
        return TREE_FAIL(error, tree_place(source->node, "maxLifetime"), "maxLifetime is zero; give a longer time");
    list_add(&source->issuers, source->issuer_url);
    return check_ca(error, source) && finish_algorithms(error, source);
}

static bool finish_prefixes(struct error *error, struct source *source)
{
    const char *prefix = source->username_prefix;

    if (text_is(prefix, ""))
        return TREE_FAIL(error, tree_place(source->node, "usernamePrefix"),
                         "usernamePrefix is empty, which Kubernetes reads in two ways; write \"-\" for no prefix, or "
                         "remove the key for the default");
    if (prefix && text_has_control(prefix))
        return TREE_FAIL(error, tree_place(source->node, "usernamePrefix"),
                         "usernamePrefix holds a line break or another control character; remove it");
    if (text_is(prefix, "-") || (!prefix && source_uses_email(source)))
        source->username_prefix = "";
    else if (!prefix)
        source->username_prefix = xformat("%s#", source->issuer_url);
    return true;
}

bool finish_issuer(struct error *error, void *object)
{
    struct source *source = object;

    if (!finish_clients(error, source))
        return false;
    if (!tree_get(source->node, "authorizedParties"))
        source->authorized_parties = source->audiences;
    if (!check_claim_name(error, tree_place(source->node, "usernameClaim"), source->username_claim))
        return false;
    if (source->groups_claim && !check_claim_name(error, tree_place(source->node, "groupsClaim"), source->groups_claim))
        return false;
    return finish_prefixes(error, source) && finish_source(error, source);
}

bool finish_cluster(struct error *error, void *object)
{
    struct source *source = object;
    const char *clash = source->kubeconfig ? "kubeconfig" : "context";

    source->is_cluster = true;
    if (source->in_cluster == IN_CLUSTER_TRUE && (source->kubeconfig || source->context))
        return TREE_FAIL(error, tree_place(source->node, clash), "%s has no use with inCluster: true; remove one",
                         clash);
    return finish_source(error, source);
}

bool finish_binding(struct error *error, void *object)
{
    struct binding *binding = object;
    const struct node *node = binding->node;

    binding->names_members = tree_get(node, "users") || tree_get(node, "groups");
    if (tree_get(node, "claims") && binding->claims.count == 0)
        return TREE_FAIL(error, tree_place(node, "claims"),
                         "claims is empty; add a rule, or write everyone: true to mean no condition");
    if (binding->everyone && binding->names_members)
        return TREE_FAIL(error, tree_place(node, "everyone"), "everyone: true contradicts users and groups; keep one");
    if (!binding->everyone && !binding->names_members && binding->claims.count == 0 && !binding->rbac)
        return TREE_FAIL(error, node, "a binding needs a condition; add users, groups, claims, rbac or everyone: true");
    if (binding->until && !date_parse(binding->until, &binding->until_seconds))
        return TREE_FAIL(error, tree_place(node, "until"),
                         "until is not a date with a time and a zone; write it as 2030-01-31T14:00:00Z");
    return true;
}

bool finish_role(struct error *error, void *object)
{
    const struct role *role = object;

    if (tree_get(role->node, "maxSession") && role->max_session == 0)
        return TREE_FAIL(error, tree_place(role->node, "maxSession"),
                         "maxSession is zero; give a longer time, or remove the key for no limit");
    return true;
}
