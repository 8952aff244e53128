#include "tools/cli/init/oidc.h"

#include <string.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/helper/https.h"

static const void *algorithms[] = {"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512"};

const struct list oidc_all_algorithms = {algorithms, COUNT(algorithms), 0};

/* Reading */

bool oidc_require(struct job *job, struct oidc *oidc, const struct node *place, const char *claim, const char *value,
                  enum repeat repeat)
{
    if (!claim || !*claim)
        return TREE_FAIL(job, place, "a required claim has no name; give one");
    if (!oidc->required_values && !(oidc->required_values = map_new(job)))
        return false;

    const char *earlier = map_get(oidc->required_values, claim);
    if (earlier && repeat == REPEAT_FAILS && !text_is(earlier, value))
        return TREE_FAIL(job, place, "the claim \"%s\" is required twice, with different values; keep one", claim);
    return (earlier || list_add(job, &oidc->required_claims, claim)) &&
           map_put(job, oidc->required_values, claim, value);
}

bool oidc_require_pair(struct job *job, struct oidc *oidc, const struct node *pair, enum repeat repeat)
{
    const char *equals = strchr(pair->text, '=');

    if (!equals)
        return TREE_FAIL(job, pair, "the required claim \"%s\" has no \"=\"; write CLAIM=VALUE", pair->text);
    return oidc_require(job, oidc, pair, text_trim(job, text_slice(job, pair->text, (size_t)(equals - pair->text))),
                        text_trim(job, equals + 1), repeat);
}

bool oidc_allow_algorithms(struct job *job, struct oidc *oidc, const struct node *names)
{
    struct list pieces = {0};

    text_split(job, names->text, ",", &pieces);
    for (size_t i = 0; i < pieces.count; i++) {
        const char *name = pieces.at[i];

        if (!list_has(&oidc_all_algorithms, name))
            return TREE_FAIL(job, names, "kube-apiserver has no signing algorithm \"%s\"; choose from %s", name,
                             list_join(job, &oidc_all_algorithms, ", "));
        if (!list_has(&oidc->algorithms, name))
            list_add(job, &oidc->algorithms, name);
    }
    return true;
}

void oidc_settle_flags(struct job *job, struct oidc *oidc)
{
    if (!oidc->username_claim)
        oidc->username_claim = "sub";
    if (!oidc->username_prefix)
        oidc->username_prefix = text_is(oidc->username_claim, "email") ? "" : job_format(job, "%s#", oidc->url);
    if (text_is(oidc->username_prefix, "-"))
        oidc->username_prefix = "";
    if (oidc->algorithms.count == 0)
        list_add(job, &oidc->algorithms, "RS256");
}

const struct node *oidc_tidy(struct job *job, const struct node *node,
                             const char *(*rename)(struct job *, const char *))
{
    struct node *copy = job_alloc(job, sizeof(*copy));
    struct map *seen = rename && node->kind == NODE_MAP ? map_new(job) : NULL;

    if (!copy)
        return NULL;
    *copy = *node;
    copy->first = NULL;

    struct entry **end = &copy->first;
    for (const struct entry *entry = node->first; entry; entry = entry->next) {
        if (entry->key && entry->value->kind == NODE_NULL)
            continue;

        struct node *key = entry->key ? (struct node *)oidc_tidy(job, entry->key, NULL) : NULL;
        if (!(*end = job_alloc(job, sizeof(**end))) || !((*end)->value = oidc_tidy(job, entry->value, rename)))
            return NULL;
        if (key && seen) {
            key->text = rename(job, key->text);
            if (map_get(seen, key->text)) {
                tree_fail(job, key, "%s is given twice, in two spellings; keep one", key->text);
                return NULL;
            }
            map_put(job, seen, key->text, key);
        }
        (*end)->key = key;
        end = &(*end)->next;
    }
    return copy;
}

/* Writing */

/* To Kubernetes a leading "/" is part of the name. Here it starts a JSON Pointer, so it needs escaping. */
static const char *claim_name(struct job *job, const char *name)
{
    struct buffer pointer = {0};

    if (*name != '/')
        return name;
    buffer_add(job, &pointer, "/", 1);
    for (; *name; name++) {
        const char *escape = *name == '/' ? "~1" : *name == '~' ? "~0" : NULL;

        buffer_add(job, &pointer, escape ? escape : name, escape ? 2 : 1);
    }
    return job->starved ? "" : buffer_bytes(&pointer).data;
}

static void write_identity(struct page *page, const struct oidc *oidc)
{
    page_key(page, "usernameClaim", claim_name(page->job, oidc->username_claim));
    if (!*oidc->username_prefix)
        page_line(page, "    # \"-\" is no prefix.");
    page_key(page, "usernamePrefix", *oidc->username_prefix ? oidc->username_prefix : "-");
    if (!oidc->groups_claim)
        return;
    page_key(page, "groupsClaim", claim_name(page->job, oidc->groups_claim));
    if (!text_is(oidc->groups_prefix, ""))
        page_key(page, "groupsPrefix", oidc->groups_prefix);
}

static void write_rule(struct page *page, const char *claim, const char *value, bool as_glob)
{
    const char *name = page_quote(page, claim_name(page->job, claim));

    if (as_glob)
        page_line(page, "      %s: {glob: %s}  # only a string will do", name, page_quote(page, value));
    else
        page_line(page, "      %s: %s", name, page_quote(page, value));
}

/* Kubernetes wants strings. A plain rule would also take the boolean or the integer with the same text. */
static void write_rules(struct page *page, const struct oidc *oidc)
{
    bool needs_uid = oidc->uid_claim && !list_has(&oidc->required_claims, oidc->uid_claim);

    if (needs_uid || oidc->required_claims.count)
        page_line(page, "    requiredClaims:");
    for (size_t i = 0; i < oidc->required_claims.count; i++) {
        const char *claim = oidc->required_claims.at[i], *value = map_get(oidc->required_values, claim);

        write_rule(page, claim, value,
                   text_is(value, "true") || text_is(value, "false") || text_only(value + (*value == '-'), DIGITS));
    }
    if (needs_uid)
        write_rule(page, oidc->uid_claim, "*", true);
}

static void write_leniency(struct page *page, const struct oidc *oidc)
{
    page_line(page, "    # The cluster is as lenient as the next lines. Remove each that your tokens do not need.\n"
                    "    authorizedParties: \"*\"  # tokens that another client asked for\n"
                    "    maxLifetime: 999999999h  # tokens that last over 24h");
    if (text_is(oidc->username_claim, "email"))
        page_line(page, "    assumeEmailVerified: true  # tokens without email_verified");
}

/* A file on a control-plane node is copied in, since the config is for another host. */
static bool write_ca(struct page *page, const struct oidc *oidc, const char *given)
{
    struct job *job = page->job;
    const char *ca = given ? given : oidc->ca;
    const struct node *file = oidc->ca_file;

    if (!ca && file && !(ca = https_read_ca(job, file_beside(job, file->file, file->text)))) {
        job_prefix(job, job_format(job, "%s:%u: --oidc-ca-file", file->file, file->line));
        return ADVISE(job, "copy that file from the control plane, and give the copy as --ca-file");
    }
    if (ca)
        page_ca(page, ca);
    return true;
}

bool oidc_write(struct page *page, const struct oidc *oidc, const struct init_request *request)
{
    struct job *job = page->job;
    const char *name = page_name(page, page_url_host(page, oidc->url));

    page_key(page, "issuerUrl", oidc->url);
    page_key(page, "discoveryUrl", oidc->discovery_url);
    if (!request->audience)
        page_line(page, "    # Shared with the cluster, so a token that is sent to this host also works there.");
    if (request->audience || oidc->audiences.count == 1)
        page_key(page, "clientId", request->audience ? request->audience : oidc->audiences.at[0]);
    else
        page_line(page, "    clientId: %s", page_quote_list(page, &oidc->audiences));
    page_line(page, "    signingAlgorithms: [%s]", list_join(job, &oidc->algorithms, ", "));
    write_identity(page, oidc);
    write_rules(page, oidc);
    write_leniency(page, oidc);
    if (!write_ca(page, oidc, request->ca))
        return false;
    page_line(page, "%s", "");
    /* `users` is a pin, so this example suits a public issuer too. */
    page_example(page, name,
                 job_format(job, "users: [%s]", page_quote(page, job_format(job, "%sNAME", oidc->username_prefix))));
    return true;
}
