/* init --from: one of a cluster's JWT authenticators, whichever form described it. */
#include "cli/init/oidc.h"

#include <string.h>

#include "common/https/https.h"
#include "common/util/file.h"
#include "common/util/text.h"

static const void *algorithms[] = {"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512"};

const struct list oidc_all_algorithms = {.at = algorithms, .count = COUNT(algorithms), .capacity = 0};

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

    return oidc_require_any(error, oidc, place, claim,
                            &(struct list){.at = values, .count = COUNT(values), .capacity = 0}, repeat);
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

    FOR_EACH (const char *name, &pieces) {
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

    struct node_entry **end = &copy->first;
    for (const struct node_entry *entry = node->first; entry; entry = entry->next) {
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

    FOR_EACH (const struct oidc *oidc, authenticators) {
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
        FOR_EACH (const char *claim, &oidc->required_claims) {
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

/* init --from: one of a cluster's JWT authenticators as an entry of `issuers`. */

static const char *claim_pointer(const char *name)
{
    struct buffer pointer = {0};

    buffer_add(&pointer, "/", 1);
    for (; *name; name++) {
        const char *escape = *name == '/' ? "~1" : *name == '~' ? "~0" : NULL;

        buffer_add(&pointer, escape ? escape : name, escape ? 2 : 1);
    }
    return buffer_bytes(&pointer).data;
}

/* To Kubernetes a leading "/" is part of the name. Here it starts a JSON Pointer, so it needs escaping. */
static const char *claim_name(const char *name)
{
    return *name == '/' ? claim_pointer(name) : name;
}

static void write_identity(struct config_writer *writer, const struct oidc *oidc)
{
    writer_username(writer, claim_name(oidc->username_claim));
    if (!*oidc->username_prefix)
        writer_line(writer, "    # \"-\" is no prefix.");
    writer_key(writer, "usernamePrefix", *oidc->username_prefix ? oidc->username_prefix : "-");
    if (!oidc->groups_claim)
        return;
    writer_key(writer, "groupsClaim", claim_name(oidc->groups_claim));
    if (!text_is(oidc->groups_prefix, ""))
        writer_key(writer, "groupsPrefix", oidc->groups_prefix);
}

static bool is_required(const struct oidc *oidc, const char *claim)
{
    return oidc->required_values && map_get(oidc->required_values, claim);
}

/* Kubernetes wants strings. A plain rule would also take the boolean or the integer with the same text. */
static const char *string_rule(struct config_writer *writer, const char *claim, const struct list *values)
{
    const char *comment = "";
    struct list tests = {0};

    for (size_t i = 0; i < values->count; i++) {
        const char *value = values->at[i], *test = writer_quote(writer, value);

        if (text_is(value, "true") || text_is(value, "false") || text_only(value + (*value == '-'), DIGITS)) {
            test = xformat("{glob: %s}", test);
            comment = "  # only a string will do";
        }
        list_add(&tests, test);
    }

    const char *rule = list_join(&tests, ", ");
    if (tests.count > 1)
        rule = xformat("[%s]", rule);
    return xformat("%s: %s%s", writer_quote(writer, claim_name(claim)), rule, comment);
}

static const char *any_string_rule(struct config_writer *writer, const char *name)
{
    return xformat("%s: {glob: \"*\"}  # any string", writer_quote(writer, name));
}

/* A CEL expression fails if its claim is absent. No rule here means "present", so this asks for a first member. */
static void add_groups_rule(struct config_writer *writer, const struct oidc *oidc, struct list *lines)
{
    const char *claim = oidc->groups_claim;

    if (oidc->groups_form == GROUPS_OPTIONAL || is_required(oidc, claim))
        return;
    if (text_is(claim, oidc->uid_claim) || text_is(claim, oidc->username_claim))
        return;
    if (oidc->groups_form == GROUPS_STRING) {
        list_add(lines, any_string_rule(writer, claim));
        return;
    }
    list_add(lines,
             "# The cluster refuses a token without its groups claim. The next rule asks for a list with a member.");
    list_add(lines, "# Remove the rule if your provider sends one string, or if an empty list must pass.");
    list_add(lines, any_string_rule(writer, xformat("%s/0", claim_pointer(claim))));
}

static void write_rules(struct config_writer *writer, const struct oidc *oidc)
{
    struct list lines = {0};

    FOR_EACH (const char *claim, &oidc->required_claims) {
        list_add(&lines, string_rule(writer, claim, map_get(oidc->required_values, claim)));
    }
    for (size_t i = 0; i < oidc->true_claims.count; i++)
        list_add(&lines, xformat("%s: true  # unlike the cluster, this also takes the string \"true\"",
                                 writer_quote(writer, oidc->true_claims.at[i])));
    if (oidc->uid_claim && !is_required(oidc, oidc->uid_claim))
        list_add(&lines, any_string_rule(writer, claim_name(oidc->uid_claim)));
    add_groups_rule(writer, oidc, &lines);
    if (lines.count)
        writer_line(writer, "    requiredClaims:\n      %s", list_join(&lines, "\n      "));
    if (oidc->max_lifetime)
        writer_line(writer,
                    "    # Unlike the cluster, this host takes a token without iat, and counts from now.\n"
                    "    maxLifetime: %lds",
                    oidc->max_lifetime);
    if (oidc->has_extra)
        writer_line(writer,
                    "    # claimMappings.extra is left out. This host does not ask for the claims that it reads.");
}

static void write_optional_lines(struct config_writer *writer, const struct oidc *oidc)
{
    bool uses_email = text_is(oidc->username_claim, "email") || text_is(oidc->uid_claim, "email") ||
                      text_is(oidc->groups_claim, "email") || is_required(oidc, "email");

    writer_line(
        writer,
        "    # This host refuses some tokens that the cluster takes. Turn a line on only if you see its refusal.\n"
        "    # reason=audience, about \"azp\": another client asked for the token.\n"
        "    #authorizedParties: \"*\"");
    if (!oidc->max_lifetime)
        writer_line(writer, "    # reason=lifetime: the token lasts over 24h.\n"
                            "    #maxLifetime: 999999999h");
    if (uses_email && !list_has(&oidc->true_claims, "email_verified"))
        writer_line(
            writer,
            "    # reason=claim, about \"email_verified\": the token lacks it. The provider must check every address.\n"
            "    #assumeEmailVerified: true");
}

/* A file on a control-plane node is copied in, since the config is for another host. */
static bool write_ca(struct config_writer *writer, const struct oidc *oidc, const char *given)
{
    struct error *error = writer->error;
    const char *ca = given ? given : oidc->ca;
    const struct node *file = oidc->ca_file;

    if (!ca && file) {
        ca = https_read_ca(error, file_open_any, file_beside(file->file, file->text));
        if (!ca) /* its own message would repeat the value, which may be a key and not a path */
            return TREE_FAIL(error, file,
                             "cannot read a PEM certificate from the file that --oidc-ca-file names; copy "
                             "that file from the control plane, and give the copy as --ca-file");
    }
    if (ca)
        writer_ca(writer, ca);
    return true;
}

bool oidc_write(struct config_writer *writer, const struct oidc *oidc, const struct init_request *request)
{
    const char *name = writer_name(writer, writer_url_host(oidc->url));

    writer_key(writer, "issuerUrl", oidc->url);
    writer_key(writer, "discoveryUrl", oidc->discovery_url);
    if (!request->audience)
        writer_line(writer, "    # Shared with the cluster, so a token that is sent to this host also works there.");
    if (request->audience || oidc->audiences.count == 1)
        writer_key(writer, "clientId", request->audience ? request->audience : oidc->audiences.at[0]);
    else
        writer_line(writer, "    clientId: %s", writer_quote_list(writer, &oidc->audiences));
    writer_line(writer, "    signingAlgorithms: [%s]", list_join(&oidc->algorithms, ", "));
    write_identity(writer, oidc);
    write_rules(writer, oidc);
    write_optional_lines(writer, oidc);
    if (!write_ca(writer, oidc, request->ca))
        return false;
    writer_line(writer, "%s", "");

    const char *user = xformat("%sNAME", oidc->username_prefix);
    const char *pin = writer_shared_issuer_condition(oidc->url);
    writer_example(writer, name, pin ? pin : xformat("users: [%s]", writer_quote(writer, user)));
    return true;
}
