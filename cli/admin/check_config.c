/*
 * Mistakes that let the config load, but make a rule do nothing or shut people out. Most of them fail `check`. Logins
 * go on.
 */
#include <strings.h>
#include <unistd.h>

#include "cli/admin/check.h"
#include "common/nolibs/clock.h"
#include "common/util/text.h"
#include "host/accounts/account_status.h"
#include "host/config/config.h"

/* Deny rules. A rule with a mistake bans no one, and nothing else would show that. */

static bool has_prefix(const char *name, const char *prefix)
{
    return strncasecmp(name, prefix, strlen(prefix)) == 0; /* in the locale "C", so only ASCII counts */
}

static bool has_any(const char *text, const char *const *pieces, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strstr(text, pieces[i]))
            return true;
    return false;
}

/* U+2028 to U+202F, and U+2066 to U+2069. Source code must not hold these, even as escapes. */
static bool has_direction_mark(const char *text)
{
    for (const char *at = text; (at = strchr(at, '\xe2')) && at[1] && at[2]; at++)
        if ((at[1] == '\x80' && strchr("\xa8\xa9\xaa\xab\xac\xad\xae\xaf", at[2])) ||
            (at[1] == '\x81' && strchr("\xa6\xa7\xa8\xa9", at[2])))
            return true;
    return false;
}

/* A mistake that any kind of name can have, often from copy and paste; or NULL. The tables have the first bytes of
 * characters in UTF-8. */
static const char *text_mistake(const char *text)
{
    static const char *const invisible[] = {"\u00a0", "\u00ad", "\u061c", "\u180e", "\u2002",
                                            "\u2003", "\u2007", "\u2009", "\u200a", "\u200b",
                                            "\u200e", "\u200f", "\u2060", "\ufeff", "\xf3\xa0"};
    static const char *const quotes[] = {"\u201c", "\u201d", "\u201e", "\u2018", "\u00ab",
                                         "\u00bb", "\"",     "'",      "`",      "<"};

    if (strchr(text, '*'))
        return "\"*\" is not a wildcard here; for a pattern, write claims: {CLAIM: {glob: \"a*\"}}";
    if (!text_is(text, text_trim(text)) || has_any(text, invisible, COUNT(invisible)) || has_direction_mark(text))
        return "it has white space or a mark that is easy to miss; type it again";
    if (text_ends(text, ",") || text_ends(text, ";"))
        return "it ends in a comma or a semicolon; remove that";
    for (size_t i = 0; i < COUNT(quotes); i++)
        if (text_after(text, quotes[i]))
            return "it starts with a quotation mark or a bracket; remove that";
    return NULL;
}

static bool is_local_part(const char *text)
{
    /* The first bytes, in UTF-8, of the blocks that have punctuation and symbols, and no letters. */
    static const char *const symbols[] = {"\xc2",     "\u00d7",   "\u00f7",   "\u02bc",   "\xe2",    "\xe3\x80",
                                          "\xef\xb8", "\xef\xbc", "\xef\xbd", "\xef\xbf", "\xf0\x9f"};

    for (const char *at = text; *at; at++)
        if (text_is_printable(*at) && !strchr(LOWER UPPER DIGITS "._-'+#&", *at))
            return false;
    if (!*text || strchr(".-'#&", *text) || text_ends(text, ".") || strstr(text, ".."))
        return false;
    return !has_any(text, symbols, COUNT(symbols));
}

static bool is_domain(const char *text)
{
    const struct list labels = text_split(text, ".");

    if (labels.count < 2 || !text_is(list_join(&labels, "."), text) || text_ends(text, "-"))
        return false;
    return text_only(text, LOWER UPPER DIGITS ".-_");
}

static const char *address_mistake(const char *name)
{
    const char *at = strchr(name, '@');

    if (!at)
        return "it is not an e-mail address";
    if (at == name)
        return "it is only a domain; for a whole domain, write claims: {email: {glob: \"*@example.com\"}}";
    if (strchr(at + 1, '@'))
        return "it has more than one \"@\"; put a comma between two names, and quote each by itself";
    if (memchr(name, ':', (size_t)(at - name)))
        return "it has a prefix that this host does not use";
    if (!is_local_part(text_slice(name, (size_t)(at - name))) || !is_domain(at + 1))
        return "it is not a plain e-mail address";
    return NULL;
}

static bool username_claim_is_address(const struct source *source)
{
    return source_uses_email(source) || text_is(source->username_claim, "upn");
}

/* Whether an e-mail address follows the prefix, going by the claim's name or by ownAccount's `match`. */
static bool has_address_usernames(const struct source *source)
{
    if (username_claim_is_address(source))
        return true;
    if (!source->own_account)
        return false;
    FOR_EACH (const char *pattern, &source->own_account->match)
        if (!strstr(pattern, "*@"))
            return false;
    return true;
}

const char *username_prefix_of(const struct source *source)
{
    return source->is_cluster ? "system:serviceaccount:" : source->username_prefix;
}

const char *groups_prefix_of(const struct source *source)
{
    return source->is_cluster ? "system:" : source->groups_prefix;
}

static bool is_service_account(const char *name)
{
    const struct list parts = text_split(name, ":");

    return parts.count == 2 && text_is(list_join(&parts, ":"), name) && text_only(name, KUBE_NAME_BYTES UPPER ":");
}

/* Why no token of this source has that username; or NULL. */
static const char *user_mistake(const struct source *source, const char *user)
{
    const char *prefix = username_prefix_of(source);

    if (!has_prefix(user, prefix))
        return xformat("it lacks the prefix \"%s\"", prefix);

    const char *name = user + strlen(prefix);
    if (!*name)
        return "it is only the prefix";
    if (source->is_cluster && !is_service_account(name))
        return "it is not system:serviceaccount:NAMESPACE:NAME";
    if (source->is_cluster)
        return NULL;
    if (*prefix && has_prefix(name, prefix) && text_ends(prefix, ":"))
        return "it has the prefix twice";
    if (username_claim_is_address(source))
        return address_mistake(name);
    /* `match` says only what some usernames look like. */
    if (has_address_usernames(source) && strchr(name, '@'))
        return address_mistake(name);
    return text_mistake(name);
}

/* Frees what it allocates, because it runs for each name and each source. */
static bool can_come_from(const struct source *source, const char *user)
{
    if (!has_prefix(user, username_prefix_of(source)))
        return false;

    const struct block *mark = arena_mark();
    bool is_possible = user_mistake(source, user) == NULL;
    arena_release(mark);
    return is_possible;
}

const char *deny_user_mistake(const struct config *config, const char *from, const char *user)
{
    struct list mistakes = {0};

    if (text_mistake(user))
        return text_mistake(user);
    if (from)
        return user_mistake(config_source(config, from), user);
    FOR_EACH (const struct source *source, &config->sources)
        if (can_come_from(source, user))
            return NULL;

    struct map *is_listed = map_new();
    FOR_EACH (const struct source *source, &config->sources) {
        const char *mistake = user_mistake(source, user);

        if (map_put(is_listed, mistake, mistake))
            list_add(&mistakes, mistake);
    }
    if (mistakes.count == 0)
        return "there is no source";
    return list_join(&mistakes, ", and ");
}

static void report(struct findings *found, const struct node *place, const char *text, const char *mistake)
{
    if (mistake)
        check_warn(&found->errors, place, "\"%s\" in this deny rule can never match, since %s", text, mistake);
    else if (strstr(text, ", ") && !strchr(text, '=')) /* an LDAP name has both */
        check_warn(&found->warnings, place, "\"%s\" in this deny rule is one name; quote each name by itself", text);
}

static const struct node_entry *first_item(const struct deny_rule *rule, const char *key)
{
    const struct node *list = tree_get(rule->node, key);

    return list ? list->first : NULL;
}

static bool has_some_prefix(const struct config *config, const char *user)
{
    FOR_EACH (const struct source *source, &config->sources)
        if (has_prefix(user, username_prefix_of(source)))
            return true;
    return false;
}

static bool lacks_domain(const struct config *config, const char *user)
{
    bool has_addresses = true;

    FOR_EACH (const struct source *source, &config->sources)
        if (has_prefix(user, username_prefix_of(source)))
            has_addresses &= has_address_usernames(source);
    return has_addresses && !strchr(user, '@');
}

/*
 * A name that this host has seen can match, however it looks. `ban` may have seen its name in a session that it then
 * ended, so a name in its drop-in needs only the prefix of some source.
 */
static void check_users(const struct config *config, const struct sightings *seen, const struct deny_rule *rule,
                        struct findings *found)
{
    bool is_by_ban = text_glob("*/ban-*" BAN_FILE_ENDING, rule->node->file);

    for (const struct node_entry *item = first_item(rule, "users"); item; item = item->next) {
        const char *user = item->value->text, *mistake = deny_user_mistake(config, rule->from, user);

        if ((is_by_ban && has_some_prefix(config, user)) || (seen && sightings_have(seen, user)))
            continue;
        report(found, item->value, user, mistake);
        if (!mistake && lacks_domain(config, user))
            check_warn(&found->warnings, item->value,
                       "\"%s\" in this deny rule has no domain, unlike ownAccount's match", user);
    }
}

static void check_groups(const struct source *from, const struct deny_rule *rule, struct findings *found)
{
    const char *prefix = groups_prefix_of(from);

    if (!from->is_cluster && !from->groups_claim)
        check_warn(&found->warnings, tree_place(rule->node, "groups"),
                   "\"%s\" has no groupsClaim, so this deny rule cannot tell, and denies all its users", from->name);
    for (const struct node_entry *item = first_item(rule, "groups"); item; item = item->next) {
        const char *group = item->value->text, *mistake = text_mistake(group);

        if (!mistake && !has_prefix(group, prefix))
            mistake = xformat("it lacks the prefix \"%s\"", prefix);
        report(found, item->value, group, mistake);
    }
}

/* A text that the glob matches: each run of "*" becomes "x". */
static const char *example_of_glob(const char *glob)
{
    const struct list pieces = text_split(glob, "*");
    const char *example = list_join(&pieces, "x");

    if (*glob == '*')
        example = xformat("x%s", example);
    if (text_ends(glob, "*"))
        example = xformat("%sx", example);
    return example;
}

static const char *claim_mistake(const struct source *from, const char *claim, const struct rule_test *test)
{
    if (text_is(claim, from->username_claim) && *from->username_prefix && has_prefix(test->text, from->username_prefix))
        return xformat("the claim \"%s\" has no prefix; remove the prefix, or use users", claim);
    if (test->kind == RULE_GLOB)
        return text_mistake(example_of_glob(test->text));
    if (!text_mistake(test->text) && text_is(claim, "email"))
        return address_mistake(test->text);
    return text_mistake(test->text);
}

static bool has_empty_list(const struct deny_rule *rule)
{
    FOR_EACH (const struct rule *claim, &rule->claims)
        if (claim->tests.count == 0)
            return true;
    return (rule->names_members && !rule->users.count && !rule->groups.count) ||
           (rule->names_tokens && !rule->tokens.count);
}

static void check_claims(const struct source *from, const struct deny_rule *rule, struct findings *found)
{
    FOR_EACH (const struct rule *claim, &rule->claims) {
        const struct node *place = tree_place(tree_get(rule->node, "claims"), claim->claim);

        FOR_EACH (const struct rule_test *test, &claim->tests)
            report(found, place, test->text, claim_mistake(from, claim->claim, test));
    }
}

void check_deny(const struct config *config, const struct sightings *seen, struct findings *found)
{
    FOR_EACH (const struct deny_rule *rule, &config->deny) {
        check_users(config, seen, rule, found);
        if (rule->groups.count)
            check_groups(config_source(config, rule->from), rule, found);
        if (rule->claims.count)
            check_claims(config_source(config, rule->from), rule, found);
        if (has_empty_list(rule))
            check_warn(&found->errors, rule->node,
                       "this deny rule can never match, since one of its lists is empty; fill it, or remove the rule");
        if (rule->issued_before && rule->issued_before_seconds > clock_wall_ms() / 1000 + 1)
            check_warn(&found->warnings, rule->node,
                       "issuedBefore is in the future, so new tokens are denied too until then");
    }
}

/* Drop-ins and ${hostname} */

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
    for (const struct node_entry *entry = node->first; entry; entry = entry->next) {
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
    FOR_EACH (const struct binding *binding, &config->bindings) {
        const struct rbac *rbac = binding->rbac;

        if (rbac && rbac->namespace && strpbrk(rbac->namespace, "._"))
            check_warn(warnings, tree_place(rbac->node, "namespace"),
                       "no namespace can be called \"%s\", so only a ClusterRoleBinding gives these roles; a "
                       "namespace's name has no \".\" or \"_\"",
                       rbac->namespace);
    }
}

/* Mistakes in ownAccount that would shut everyone out, or give one account to two people. */

/* Why no username of the source gets an account by this pattern; or NULL. */
static const char *pattern_mistake(const struct source *source, const char *pattern)
{
    const char *prefix = username_prefix_of(source), *start = text_slice(pattern, strcspn(pattern, "*"));
    const char *in_account = text_after(prefix, start), *in_claim = text_after(start, prefix);

    if (!in_claim && (!in_account || strpbrk(in_account, ":/#")))
        return xformat("its usernames start with \"%s\"; start the pattern with that", prefix);
    if (in_claim && strchr(in_claim, ':') && has_address_usernames(source))
        return xformat("its usernames do not start with \"%s\"; remove that, or set usernamePrefix", start);

    const char *rest = pattern + strlen(in_claim ? prefix : start);
    if (source->lowercase_username && !text_is(rest, text_lowercase(rest)))
        return "it has lowercaseUsername; write the pattern in lower case";
    return NULL;
}

void check_own_accounts(const struct config *config, struct list *errors)
{
    FOR_EACH (const struct source *source, &config->sources) {
        const struct own_account *own = source->own_account;
        struct error error;

        if (!own)
            continue;
        FOR_EACH (const char *pattern, &own->match) {
            const char *mistake = pattern_mistake(source, pattern);

            if (mistake)
                check_warn(errors, tree_place(own->node, "match"), "\"%s\" can never fit the source \"%s\", since %s",
                           pattern, source->name, mistake);
        }
        if (own->earlier_issuer)
            check_warn(errors, tree_place(own->node, "memberOf"),
                       "the issuers \"%s\" and \"%s\" have the same memberOf, so a name from either could mean one "
                       "account; give each its own group",
                       own->earlier_issuer, source->name);
        if (!own_account_check_source(&error, source, NULL))
            check_warn(errors, own->node, "%s", error_message(&error));
    }
}
