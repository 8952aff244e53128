/*
 * init --from: one walk that finds a cluster's OIDC settings anywhere in YAML. It knows how settings are spelled,
 * not which tool wrote the file. One map or list is one set of settings, and all sets must agree. What looks like
 * a setting and cannot be read is an error, since it could be a restriction.
 */
#include <string.h>

#include "cli/init/oidc.h"
#include "cli/init/shell_words.h"
#include "cli/init/spelling.h"
#include "common/nolibs/bounds.h"
#include "common/util/text.h"

enum {
    MAX_DEPTH = 3 /* of YAML within strings */
};

struct search {
    struct error *error;
    const struct node *first; /* the first set of settings */
    struct list found;        /* its struct oidc */
    struct list containers;   /* those not named kube-apiserver */
    bool has_api_server, has_authentication, has_oke;
    const struct node *config_flag; /* --authentication-config */
    const struct node *stray;       /* a key of OKE's settings that is outside them */
    unsigned depth;                 /* of YAML within strings */
    size_t weight;                  /* of all such YAML */
};

static bool walk(struct search *search, const struct node *node, bool is_root);

static bool starts_with_key(const char *line)
{
    const char *rest = line + strspn(line, LOWER UPPER DIGITS "-_.+\"'");

    rest += strspn(rest, " ");
    return *rest == ':' && strchr(SPACES "{\"", rest[1]);
}

bool search_is_yaml(const char *text)
{
    for (text += strspn(text, SPACES); *text == '#' || text_after(text, "---"); text += strspn(text, SPACES))
        text += *text == '#' ? strcspn(text, "\r\n") : strlen("---");
    /* A bracket before a capital starts a section of a systemd unit. */
    if (*text == '{' || (*text == '[' && !strchr(UPPER, text[1])) || text_after(text, "- "))
        return true;
    while (*text && !starts_with_key(text)) {
        text += strcspn(text, "\r\n");
        text += strspn(text, SPACES);
    }
    return *text != '\0';
}

static bool holds_yaml(const char *text)
{
    return (strchr(text, '\n') || *text == '{' || *text == '[') && search_is_yaml(text);
}

/* Sets of settings */

static bool add_set(struct search *search, const struct node *place, const struct list *found)
{
    if (!search->first) {
        search->first = place;
        search->found = *found;
        return true;
    }
    if (oidc_same(&search->found, found))
        return true;
    return TREE_FAIL(search->error, place, "these OIDC settings differ from those at %s:%u; keep one set",
                     search->first->file, search->first->line);
}

static bool add_flags(struct search *search, const struct node *place, const struct list *words)
{
    struct list found = {0};

    return flags_read(search->error, place, words, &found) && add_set(search, place, &found);
}

static bool add_container(struct search *search, const struct node *container)
{
    struct list words = {0};

    return shell_words_of_list(search->error, tree_get(container, "command"), &words) &&
           shell_words_of_list(search->error, tree_get(container, "args"), &words) &&
           add_flags(search, container, &words);
}

static bool add_authentication(struct search *search, const struct node *node)
{
    struct list found = {0};

    search->has_authentication = true;
    return authentication_read(search->error, node, &found) && add_set(search, node, &found);
}

static bool add_oke(struct search *search, const struct node *node)
{
    struct list found = {0};

    search->has_oke = true;
    return oke_read(search->error, node, &found) && add_set(search, node, &found);
}

/* The walk */

static bool is_command(const struct node *list)
{
    for (const struct entry *entry = list && list->kind == NODE_LIST ? list->first : NULL; entry; entry = entry->next)
        if (entry->value->text && strstr(entry->value->text, "--oidc") && !holds_yaml(entry->value->text))
            return true;
    return false;
}

static bool walk_list(struct search *search, const struct node *list)
{
    struct error *error = search->error;
    struct list words = {0};

    if (is_command(list))
        return shell_words_of_list(error, list, &words) && add_flags(search, list, &words);
    for (const struct entry *entry = list->first; entry; entry = entry->next) {
        const struct node *member = entry->value;
        bool ok;

        if (spelling_is_bare(member->text))
            ok = spelling_add_bare(error, member, &words);
        else if (spelling_pair_name(member))
            ok = spelling_add_pair(error, member, &words);
        else
            ok = walk(search, member, false);
        if (!ok)
            return false;
    }
    return words.count == 0 || add_flags(search, list, &words);
}

static void note_config_flag(struct search *search, const struct node *node)
{
    const char *name = node->text + strspn(node->text, "-");

    if (text_is(name, "authentication-config") || text_after(name, "authentication-config=") ||
        text_is(name, "authenticationConfigFile"))
        search->config_flag = node;
}

static bool walk_entries(struct search *search, const struct node *map)
{
    struct error *error = search->error;
    struct list words = {0};

    for (const struct entry *entry = map->first; entry; entry = entry->next) {
        const char *name = entry->key->text, *key = oke_key(name);
        bool ok = true;

        note_config_flag(search, entry->key);
        if (oke_is_setting(key) && entry->value->kind != NODE_NULL)
            search->stray = entry->key;
        if (flags_resembles(name))
            ok = spelling_add(error, entry->key, name, entry->value, &words);
        else if (text_is(key, "openIdConnectTokenAuthenticationConfig"))
            ok = add_oke(search, entry->value);
        else if (flags_within(name) || text_is(name, "claimValidationRules") || text_is(name, "userValidationRules"))
            ok = TREE_FAIL(error, entry->key, NOT_UNDERSTOOD);
        else if (!text_is(key, "metadata") && !text_ends(key, "Tags")) /* these only describe an object */
            ok = walk(search, entry->value, false);
        if (!ok)
            return false;
    }
    return words.count == 0 || add_flags(search, map, &words);
}

static bool is_authentication(const struct node *map, bool is_root)
{
    const struct node *jwt = tree_get(map, "jwt");

    if (text_is(tree_text(map, "kind"), "AuthenticationConfiguration"))
        return true;
    return jwt && (is_root || (jwt->first && tree_get(jwt->first->value, "claimMappings")));
}

static bool is_oke(const struct node *map, bool is_root)
{
    for (const struct entry *entry = map->first; entry; entry = entry->next) {
        const char *key = oke_key(entry->key->text);

        if (text_is(key, "isOpenIdConnectAuthEnabled") || (is_root && text_is(key, "issuerUrl")))
            return true;
    }
    return false;
}

static bool walk_map(struct search *search, const struct node *map, bool is_root)
{
    if (is_authentication(map, is_root))
        return add_authentication(search, map);
    /* kubelogin's arguments look like the server's flags, but say nothing of usernames or groups. */
    if (tree_get(map, "contexts") && tree_get(map, "users"))
        return TREE_FAIL(search->error, map,
                         "this is a kubeconfig; give it as --kubeconfig, or its provider as --issuer");
    if (is_oke(map, is_root))
        return add_oke(search, map);
    if (spelling_pair_name(map)) /* outside a list */
        return TREE_FAIL(search->error, map, NOT_UNDERSTOOD);
    if (!tree_get(map, "command") && !tree_get(map, "args"))
        return walk_entries(search, map);
    if (!text_is(tree_text(map, "name"), "kube-apiserver")) {
        list_add(&search->containers, map);
        return true;
    }
    search->has_api_server = true;
    return add_container(search, map);
}

static bool walk_documents(struct search *search, const struct node *documents)
{
    for (const struct entry *entry = documents->first; entry; entry = entry->next)
        if (!walk(search, entry->value, search->depth == 0))
            return false;
    return true;
}

/* A patch or a file within a string. Messages give the string's line, then the line within it. */
static bool walk_inner(struct search *search, const struct node *node)
{
    struct error *error = search->error;
    const char *name = xformat("%s:%u: inner YAML", node->file, node->line);
    const struct node *documents = tree_parse_documents(error, name, bytes_of(node->text));

    if (!documents)
        return false;
    search->weight += documents->weight;
    if (search->depth == MAX_DEPTH || search->weight > MAX_YAML_VALUES)
        return TREE_FAIL(error, node, "there is too much YAML within strings; give only the part with the settings");
    search->depth++;

    const bool ok = walk_documents(search, documents);
    search->depth--;
    return ok;
}

static bool walk(struct search *search, const struct node *node, bool is_root)
{
    const char *text = node->text;

    if (node->kind == NODE_MAP)
        return walk_map(search, node, is_root);
    if (node->kind == NODE_LIST)
        return walk_list(search, node);
    note_config_flag(search, node);
    if (!strcasestr(text, "oidc") && !strstr(text, "claimMappings") && !strstr(text, "authentication-config"))
        return true;
    if (holds_yaml(text))
        return walk_inner(search, node);
    return !flags_within(text) || TREE_FAIL(search->error, node, NOT_UNDERSTOOD);
}

/* Beside a container named kube-apiserver, the others are sidecars with flags of their own. */
static bool walk_containers(struct search *search)
{
    for (size_t i = 0; i < search->containers.count && !search->has_api_server; i++) {
        const struct node *container = search->containers.at[i];
        bool ok;

        if (is_command(tree_get(container, "command")) || is_command(tree_get(container, "args")))
            ok = add_container(search, container);
        else
            ok = walk_entries(search, container);
        if (!ok)
            return false;
    }
    return true;
}

bool search_documents(struct error *error, const struct node *documents, struct list *out)
{
    struct search search = {.error = error};

    if (!walk_documents(&search, documents) || !walk_containers(&search))
        return false;
    if (search.config_flag && !search.has_authentication)
        return TREE_FAIL(error, search.config_flag, ISSUERS_ELSEWHERE);
    if (search.has_oke && search.stray)
        return TREE_FAIL(error, search.stray, "%s is outside openIdConnectTokenAuthenticationConfig; move it in",
                         search.stray->text);
    if (!search.first)
        return TREE_FAIL(error, documents->first->value, NO_SETTINGS);
    list_extend(out, &search.found);
    return true;
}
