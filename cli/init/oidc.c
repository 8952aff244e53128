/* init --from: fills in a struct oidc, compares two sets of them, and writes each as an entry of `issuers`. */
#include "cli/init/oidc.h"

#include <string.h>

#include "common/https/https.h"
#include "common/util/file.h"
#include "common/util/text.h"

static const void *algorithms[] = {"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512"};

const struct list oidc_all_algorithms = {.at = algorithms, .count = COUNT(algorithms)};

/* In the order of `values`. */
static struct list values_in_both(const struct list *values, const struct list *others)
{
    struct map *known = map_new();
    struct list both = {0};

    FOR_EACH (const char *other, others)
        map_put(known, other, other);
    FOR_EACH (const char *value, values)
        if (map_get(known, value))
            list_add(&both, value);
    return both;
}

bool oidc_require_any(struct error *error, struct oidc *oidc, const struct node *place, const char *claim,
                      const struct list *values, enum repeat repeat)
{
    if (!claim || !*claim)
        return TREE_FAIL(error, place, "a required claim has no name; give one");
    if (!oidc->required_values)
        oidc->required_values = map_new();

    const struct list *earlier = map_get(oidc->required_values, claim);
    struct list *allowed = xalloc(sizeof(*allowed));
    if (!earlier || repeat == REPEAT_REPLACES)
        list_extend(allowed, values);
    else
        *allowed = values_in_both(values, earlier);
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

    return oidc_require_any(error, oidc, place, claim, &(struct list){.at = values, .count = COUNT(values)}, repeat);
}

bool oidc_require_pair(struct error *error, struct oidc *oidc, const struct node *pair, enum repeat repeat)
{
    const char *equals = strchr(pair->text, '=');

    if (!equals)
        return TREE_FAIL(error, pair, "a required claim has no \"=\"; write CLAIM=VALUE");
    return oidc_require(error, oidc, pair, text_trim(text_slice(pair->text, (size_t)(equals - pair->text))),
                        text_trim(equals + 1), repeat);
}

bool oidc_requires(const struct oidc *oidc, const char *claim)
{
    return oidc->required_values && map_get(oidc->required_values, claim);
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
    struct map *seen = NULL;

    if (rename && node->kind == NODE_MAP)
        seen = map_new();
    *copy = *node;
    copy->first = NULL;

    struct node_entry **end = &copy->first;
    for (const struct node_entry *entry = node->first; entry; entry = entry->next) {
        if (entry->key && entry->value->kind == NODE_NULL)
            continue;

        struct node *key = NULL;
        if (entry->key)
            key = (struct node *)oidc_normalize(error, entry->key, NULL);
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

/* Comparing */

/* One text for all the items, whatever their order. Each item has its length in front, so none can pose as two. */
static const char *pack(const struct list *items)
{
    struct list packed = {0};

    FOR_EACH (const char *item, items)
        list_add(&packed, xformat("%zu:%s", strlen(item), item));
    list_sort(&packed);
    return list_join(&packed, "");
}

static void add_setting(struct list *out, const char *key, const char *value)
{
    if (value && *value)
        list_add(out, xformat("%zu:%s %s", strlen(key), key, value));
}

static const char *pack_settings(const struct oidc *oidc)
{
    struct list settings = {0}, claims = {0};

    FOR_EACH (const char *claim, &oidc->required_claims)
        add_setting(&claims, claim, pack(map_get(oidc->required_values, claim)));
    add_setting(&settings, "claims", pack(&claims));
    add_setting(&settings, "url", oidc->url);
    add_setting(&settings, "discovery", oidc->discovery_url);
    add_setting(&settings, "audiences", pack(&oidc->audiences));
    add_setting(&settings, "algorithms", pack(&oidc->algorithms));
    add_setting(&settings, "ca", oidc->ca);
    if (oidc->ca_file)
        add_setting(&settings, "ca file", oidc->ca_file->text);
    add_setting(&settings, "username", oidc->username_claim);
    add_setting(&settings, "username prefix", oidc->username_prefix);
    add_setting(&settings, "groups", oidc->groups_claim);
    add_setting(&settings, "groups prefix", oidc->groups_prefix);
    add_setting(&settings, "uid", oidc->uid_claim);
    add_setting(&settings, "true claims", list_join(&oidc->true_claims, ","));
    add_setting(&settings, "groups form", xformat("%d", (int)oidc->groups_form));
    add_setting(&settings, "lifetime", xformat("%ld", oidc->max_lifetime));
    return pack(&settings);
}

static const char *pack_authenticators(const struct list *authenticators)
{
    struct list packed = {0};

    FOR_EACH (const struct oidc *oidc, authenticators)
        list_add(&packed, pack_settings(oidc));
    return pack(&packed);
}

bool oidc_same(const struct list *a, const struct list *b)
{
    return text_is(pack_authenticators(a), pack_authenticators(b));
}

/* Writing */

static const char *claim_pointer(const char *name)
{
    struct buffer pointer = {0};

    buffer_add(&pointer, "/", 1);
    for (; *name; name++) {
        if (*name == '/')
            buffer_add(&pointer, "~1", 2);
        else if (*name == '~')
            buffer_add(&pointer, "~0", 2);
        else
            buffer_add(&pointer, name, 1);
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

/* Kubernetes wants strings. A plain rule would also take the boolean or the integer with the same text. */
static const char *string_rule(struct config_writer *writer, const char *claim, const struct list *values)
{
    const char *comment = "";
    struct list tests = {0};

    FOR_EACH (const char *value, values) {
        const char *test = writer_quote(writer, value);
        const char *digits = *value == '-' ? value + 1 : value;

        if (text_is(value, "true") || text_is(value, "false") || text_only(digits, DIGITS)) {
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

    if (oidc->groups_form == GROUPS_OPTIONAL || oidc_requires(oidc, claim))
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

    FOR_EACH (const char *claim, &oidc->required_claims)
        list_add(&lines, string_rule(writer, claim, map_get(oidc->required_values, claim)));
    FOR_EACH (const char *claim, &oidc->true_claims)
        list_add(&lines, xformat("%s: true  # unlike the cluster, this also takes the string \"true\"",
                                 writer_quote(writer, claim)));
    if (oidc->uid_claim && !oidc_requires(oidc, oidc->uid_claim))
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
                      text_is(oidc->groups_claim, "email") || oidc_requires(oidc, "email");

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
    if (request->audience)
        writer_key(writer, "clientId", request->audience);
    else if (oidc->audiences.count == 1)
        writer_key(writer, "clientId", oidc->audiences.at[0]);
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
    const char *condition = writer_shared_issuer_condition(oidc->url);
    if (!condition)
        condition = xformat("users: [%s]", writer_quote(writer, user));
    writer_example(writer, name, condition);
    return true;
}
