#include "cli/init/oidc.h"

#include <string.h>

#include "common/util/text.h"

static const void *algorithms[] = {"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512"};

const struct list oidc_all_algorithms = {algorithms, COUNT(algorithms), 0};

bool oidc_require_any(struct error *error, struct oidc *oidc, const struct node *place, const char *claim,
                      const struct list *values, enum repeat repeat)
{
    if (!claim || !*claim)
        return TREE_FAIL(error, place, "a required claim has no name; give one");
    if (!oidc->required_values)
        oidc->required_values = map_new();

    const struct list *earlier = map_get(oidc->required_values, claim);
    struct list *allowed = xalloc(sizeof(*allowed));
    for (size_t i = 0; i < values->count; i++)
        if (!earlier || repeat == REPEAT_REPLACES || list_has(earlier, values->at[i]))
            list_add(allowed, values->at[i]);
    if (allowed->count == 0)
        return TREE_FAIL(error, place, "this claim is required twice, with different values; keep one");
    if (map_put(oidc->required_values, claim, allowed))
        list_add(&oidc->required_claims, claim);
    return true;
}

bool oidc_require(struct error *error, struct oidc *oidc, const struct node *place, const char *claim,
                  const char *value, enum repeat repeat)
{
    const void *values[] = {value};

    return oidc_require_any(error, oidc, place, claim, &(struct list){values, COUNT(values), 0}, repeat);
}

bool oidc_require_pair(struct error *error, struct oidc *oidc, const struct node *pair, enum repeat repeat)
{
    const char *equals = strchr(pair->text, '=');

    if (!equals)
        return TREE_FAIL(error, pair, "a required claim has no \"=\"; write CLAIM=VALUE");
    return oidc_require(error, oidc, pair, text_trim(text_slice(pair->text, (size_t)(equals - pair->text))),
                        text_trim(equals + 1), repeat);
}

bool oidc_allow_algorithms(struct error *error, struct oidc *oidc, const struct node *names)
{
    const struct list pieces = text_split(names->text, ",");

    for (size_t i = 0; i < pieces.count; i++) {
        const char *name = pieces.at[i];

        if (!list_has(&oidc_all_algorithms, name))
            return TREE_FAIL(error, names, "kube-apiserver has no such signing algorithm; choose from %s",
                             list_join(&oidc_all_algorithms, ", "));
        if (!list_has(&oidc->algorithms, name))
            list_add(&oidc->algorithms, name);
    }
    return true;
}

void oidc_apply_flag_defaults(struct oidc *oidc)
{
    if (!oidc->username_claim)
        oidc->username_claim = "sub";
    if (!oidc->username_prefix)
        oidc->username_prefix = text_is(oidc->username_claim, "email") ? "" : xformat("%s#", oidc->url);
    if (text_is(oidc->username_prefix, "-"))
        oidc->username_prefix = "";
    if (oidc->algorithms.count == 0)
        list_add(&oidc->algorithms, "RS256");
}

const struct node *oidc_normalize(struct error *error, const struct node *node, const char *(*rename)(const char *))
{
    struct node *copy = xalloc(sizeof(*copy));
    struct map *seen = rename && node->kind == NODE_MAP ? map_new() : NULL;

    *copy = *node;
    copy->first = NULL;

    struct entry **end = &copy->first;
    for (const struct entry *entry = node->first; entry; entry = entry->next) {
        if (entry->key && entry->value->kind == NODE_NULL)
            continue;

        struct node *key = entry->key ? (struct node *)oidc_normalize(error, entry->key, NULL) : NULL;
        *end = xalloc(sizeof(**end));
        (*end)->value = oidc_normalize(error, entry->value, rename);
        if (!(*end)->value)
            return NULL;
        if (key && seen) {
            key->text = rename(key->text);
            if (!map_put(seen, key->text, key)) {
                tree_fail(error, key, "this key is given twice, in two spellings; keep one");
                return NULL;
            }
        }
        (*end)->key = key;
        end = &(*end)->next;
    }
    return copy;
}

static void add_setting(struct list *out, const char *issuer, const char *key, const char *value)
{
    if (value && *value)
        list_add(out, xformat("%s %zu:%s %s", issuer, strlen(key), key, value));
}

/* Each setting as a line. The lines are sorted, since the order in the file means nothing. */
static struct list list_settings(const struct list *authenticators)
{
    struct list out = {0};

    for (size_t i = 0; i < authenticators->count; i++) {
        const struct oidc *oidc = authenticators->at[i];
        const char *url = oidc->url;

        add_setting(&out, url, "discovery", oidc->discovery_url);
        add_setting(&out, url, "ca", oidc->ca);
        add_setting(&out, url, "ca file", oidc->ca_file ? oidc->ca_file->text : NULL);
        add_setting(&out, url, "username", oidc->username_claim);
        add_setting(&out, url, "username prefix", oidc->username_prefix);
        add_setting(&out, url, "groups", oidc->groups_claim);
        add_setting(&out, url, "groups prefix", oidc->groups_prefix);
        add_setting(&out, url, "uid", oidc->uid_claim);
        add_setting(
            &out, url, "cel",
            xformat("%s %d %ld", list_join(&oidc->true_claims, ","), (int)oidc->groups_form, oidc->max_lifetime));
        for (size_t j = 0; j < oidc->audiences.count; j++)
            add_setting(&out, url, "audience", oidc->audiences.at[j]);
        for (size_t j = 0; j < oidc->algorithms.count; j++)
            add_setting(&out, url, "algorithm", oidc->algorithms.at[j]);
        for (size_t j = 0; j < oidc->required_claims.count; j++) {
            const char *claim = oidc->required_claims.at[j];
            const struct list *values = map_get(oidc->required_values, claim);

            for (size_t k = 0; k < values->count; k++)
                add_setting(&out, url, claim, xformat("=%s", (const char *)values->at[k]));
        }
    }
    list_sort(&out);
    return out;
}

bool oidc_same(const struct list *a, const struct list *b)
{
    const struct list first = list_settings(a), second = list_settings(b);

    if (first.count != second.count)
        return false;
    for (size_t i = 0; i < first.count; i++)
        if (!text_is(first.at[i], second.at[i]))
            return false;
    return true;
}
