/*
 * init --from: reads a file as shell text or as YAML.
 *
 * One walk finds a cluster's OIDC settings anywhere in the YAML. The walk knows how settings are spelled, and
 * not which tool wrote the file. One map or list is one set of settings, and all sets must agree. What looks like
 * a setting and cannot be read is an error, since it could be a restriction.
 */
#include <string.h>

#include "cli/init/oidc.h"
#include "common/nolibs/bounds.h"
#include "common/util/file.h"
#include "common/util/list.h"
#include "common/util/text.h"
#include "common/util/yaml_tree.h"

#define NOT_UNDERSTOOD                                                                                                 \
    "this looks like an OIDC setting, but init cannot read it; correct it, or take it out of a copy of the file if "   \
    "it is not for kube-apiserver"

enum {
    MAX_DEPTH = 3 /* of YAML within strings */
};

struct settings_search {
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

/* The ways in which YAML spells an --oidc-* flag. Each add_ function adds the flag to `words` as FLAG=VALUE. */

static bool add_word(struct error *error, const char *flag, const struct node *value, struct list *words)
{
    struct word *word = xalloc(sizeof(*word));

    if (!schema_expect(error, flag, value, NODE_TEXT))
        return false;
    *word = (struct word){.node = *value};
    /* The kubelet expands $(NAME), and a template has ${NAME}. */
    if (strstr(value->text, "$(") || strstr(value->text, "${"))
        word->shell_symbol = '$';
    word->node.text = xformat("%s=%s", flag, value->text);
    list_add(words, word);
    return true;
}

/* NAME: VALUE. A list repeats the flag, and null leaves it out. */
static bool add_named(struct error *error, const struct node *place, const char *name, const struct node *value,
                      struct list *words)
{
    const char *flag = flags_named(name);

    if (!flag && strchr(name, '='))
        return TREE_FAIL(error, place, "an argument must be text; put quotes around one that ends in \":\"");
    if (!flag || !value)
        return TREE_FAIL(error, place, NOT_UNDERSTOOD);
    if (value->kind == NODE_NULL)
        return true;
    if (value->kind != NODE_LIST)
        return add_word(error, flag, value, words);
    for (const struct node_entry *entry = value->first; entry; entry = entry->next)
        if (!add_word(error, flag, entry->value, words))
            return false;
    return true;
}

/* {name: NAME, value: VALUE}, or a JSON patch. Returns NAME if it looks like a flag's name, else NULL. */
static const char *flag_name_of_pair(const struct node *node)
{
    const char *name = tree_text(node, "name"), *path = tree_text(node, "path");

    if (tree_get(node, "op") && path && strchr(path, '/'))
        name = strrchr(path, '/') + 1;
    if (!name || !flags_resembles(name))
        return NULL;
    if (tree_get(node, "value"))
        return name;

    /* A volume or a file is often named after the CA's flag. */
    const char *flag = flags_named(name);
    if (!flag || text_is(flag, "--oidc-ca-file"))
        return NULL;
    return name;
}

static bool add_pair(struct error *error, const struct node *pair, struct list *words)
{
    const char *op = tree_text(pair, "op");

    if (op && !text_is(op, "add") && !text_is(op, "replace"))
        return TREE_FAIL(error, pair, NOT_UNDERSTOOD);
    return add_named(error, pair, flag_name_of_pair(pair), tree_get(pair, "value"), words);
}

static bool add_bare(struct error *error, const struct node *node, struct list *words)
{
    const char *equals = strchr(node->text, '=');
    struct node value = *node;

    if (!equals)
        return TREE_FAIL(error, node, NOT_UNDERSTOOD);
    value.kind = NODE_TEXT;
    value.text = equals + 1;
    return add_named(error, node, text_slice(node->text, (size_t)(equals - node->text)), &value, words);
}

/* NAME=VALUE, without hyphens before it. `text` may be NULL. */
static bool is_bare_flag(const char *text)
{
    return text && !strchr(text, '\n') && flags_resembles(text) && (strpbrk(text, "= ") || flags_named(text));
}

/* Telling YAML from other text */

static bool starts_with_key(const char *line)
{
    const char *rest = line + strspn(line, LOWER UPPER DIGITS "-_.+\"'");

    rest += strspn(rest, " ");
    return *rest == ':' && strchr(SPACES "{\"", rest[1]);
}

/* Guesses without parsing. So broken YAML gets a YAML error, and is not read as shell text. */
static bool looks_like_yaml(const char *text)
{
    for (;;) {
        text += strspn(text, SPACES);
        if (*text == '#')
            text += strcspn(text, "\r\n");
        else if (text_after(text, "---"))
            text += strlen("---");
        else
            break;
    }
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
    return (strchr(text, '\n') || *text == '{' || *text == '[') && looks_like_yaml(text);
}

/* Sets of settings */

static bool add_set(struct settings_search *search, const struct node *place, const struct list *found)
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

static bool add_flags(struct settings_search *search, const struct node *place, const struct list *words)
{
    struct list found = {0};

    return flags_read(search->error, place, words, &found) && add_set(search, place, &found);
}

static bool add_container(struct settings_search *search, const struct node *container)
{
    struct list words = {0};

    if (!shell_words_of_list(search->error, tree_get(container, "command"), &words))
        return false;
    if (!shell_words_of_list(search->error, tree_get(container, "args"), &words))
        return false;
    return add_flags(search, container, &words);
}

static bool add_authentication(struct settings_search *search, const struct node *node)
{
    struct list found = {0};

    search->has_authentication = true;
    return authentication_read(search->error, node, &found) && add_set(search, node, &found);
}

static bool add_oke(struct settings_search *search, const struct node *node)
{
    struct list found = {0};

    search->has_oke = true;
    return oke_read(search->error, node, &search->weight, &found) && add_set(search, node, &found);
}

/* The walk */

static bool walk(struct settings_search *search, const struct node *node, bool is_root);

static bool is_command(const struct node *list)
{
    if (!list || list->kind != NODE_LIST)
        return false;
    for (const struct node_entry *entry = list->first; entry; entry = entry->next)
        if (entry->value->text && strstr(entry->value->text, "--oidc") && !holds_yaml(entry->value->text))
            return true;
    return false;
}

static bool walk_list(struct settings_search *search, const struct node *list)
{
    struct error *error = search->error;
    struct list words = {0};

    if (is_command(list))
        return shell_words_of_list(error, list, &words) && add_flags(search, list, &words);
    for (const struct node_entry *entry = list->first; entry; entry = entry->next) {
        const struct node *member = entry->value;
        bool ok;

        if (is_bare_flag(member->text))
            ok = add_bare(error, member, &words);
        else if (flag_name_of_pair(member))
            ok = add_pair(error, member, &words);
        else
            ok = walk(search, member, false);
        if (!ok)
            return false;
    }
    if (words.count == 0)
        return true;
    return add_flags(search, list, &words);
}

static void note_config_flag(struct settings_search *search, const struct node *node)
{
    const char *name = node->text + strspn(node->text, "-");

    if (text_is(name, "authentication-config") || text_after(name, "authentication-config=") ||
        text_is(name, "authenticationConfigFile"))
        search->config_flag = node;
}

static bool walk_entries(struct settings_search *search, const struct node *map)
{
    struct error *error = search->error;
    struct list words = {0};

    for (const struct node_entry *entry = map->first; entry; entry = entry->next) {
        const char *name = entry->key->text, *key = oke_key(name);
        bool ok = true;

        note_config_flag(search, entry->key);
        if (oke_is_setting(key) && entry->value->kind != NODE_NULL)
            search->stray = entry->key;
        if (flags_resembles(name))
            ok = add_named(error, entry->key, name, entry->value, &words);
        else if (text_is(key, "openIdConnectTokenAuthenticationConfig"))
            ok = add_oke(search, entry->value);
        else if (flags_within(name) || text_is(name, "claimValidationRules") || text_is(name, "userValidationRules"))
            ok = TREE_FAIL(error, entry->key, NOT_UNDERSTOOD);
        else if (!text_is(key, "metadata") && !text_ends(key, "Tags")) /* these only describe an object */
            ok = walk(search, entry->value, false);
        if (!ok)
            return false;
    }
    if (words.count == 0)
        return true;
    return add_flags(search, map, &words);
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
    for (const struct node_entry *entry = map->first; entry; entry = entry->next) {
        const char *key = oke_key(entry->key->text);

        if (text_is(key, "isOpenIdConnectAuthEnabled") || (is_root && text_is(key, "issuerUrl")))
            return true;
    }
    return false;
}

static bool walk_map(struct settings_search *search, const struct node *map, bool is_root)
{
    if (is_authentication(map, is_root))
        return add_authentication(search, map);
    /* kubelogin's arguments look like the server's flags, but say nothing of usernames or groups. */
    if (tree_get(map, "contexts") && tree_get(map, "users"))
        return TREE_FAIL(search->error, map,
                         "this is a kubeconfig; give it as --kubeconfig, or its provider as --issuer");
    if (is_oke(map, is_root))
        return add_oke(search, map);
    if (flag_name_of_pair(map)) /* outside a list */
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

static bool walk_documents(struct settings_search *search, const struct node *documents)
{
    for (const struct node_entry *entry = documents->first; entry; entry = entry->next)
        if (!walk(search, entry->value, search->depth == 0))
            return false;
    return true;
}

/* A patch or a file within a string. Messages give the string's line, then the line within it. */
static bool walk_inner(struct settings_search *search, const struct node *node)
{
    struct error *error = search->error;
    const char *name = xformat("%s:%u: inner YAML", node->file, node->line);
    const struct node *documents = tree_parse_documents(error, name, bytes_of(node->text));

    if (!documents)
        return false;
    search->weight += documents->weight;
    if (search->depth == MAX_DEPTH || search->weight > MAX_YAML_VALUES)
        return TREE_FAIL(error, node, TOO_MUCH_INNER_YAML);
    search->depth++;

    const bool ok = walk_documents(search, documents);
    search->depth--;
    return ok;
}

static bool walk_scalar(struct settings_search *search, const struct node *node)
{
    const char *text = node->text;

    note_config_flag(search, node);
    if (!strcasestr(text, "oidc") && !strstr(text, "claimMappings") && !strstr(text, "authentication-config"))
        return true;
    if (holds_yaml(text))
        return walk_inner(search, node);
    if (flags_within(text))
        return TREE_FAIL(search->error, node, NOT_UNDERSTOOD);
    return true;
}

static bool walk(struct settings_search *search, const struct node *node, bool is_root)
{
    if (node->text)
        return walk_scalar(search, node);
    if (node->kind == NODE_MAP)
        return walk_map(search, node, is_root);
    return walk_list(search, node);
}

/* Beside a container named kube-apiserver, the others are sidecars with flags of their own. */
static bool walk_containers(struct settings_search *search)
{
    FOR_EACH (const struct node *container, &search->containers) {
        bool ok;

        if (search->has_api_server)
            break;
        if (is_command(tree_get(container, "command")) || is_command(tree_get(container, "args")))
            ok = add_container(search, container);
        else
            ok = walk_entries(search, container);
        if (!ok)
            return false;
    }
    return true;
}

/* Adds a struct oidc to `out` for each authenticator in a list of YAML documents. */
static bool find_settings(struct error *error, const struct node *documents, struct list *out)
{
    struct settings_search search = {.error = error};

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

/* The file */

static bool read_file(struct error *error, const char *path, struct list *out)
{
    struct list words = {0};
    struct bytes content;

    if (!file_read(error, file_open_any, path, MAX_YAML_BYTES, &content))
        return false;

    const char *after_mark = text_after(content.data, "\xef\xbb\xbf");
    const struct node text = {
        .kind = NODE_TEXT, .file = path, .line = 1, .text = after_mark ? after_mark : content.data};
    bool has_nul = strlen(content.data) != content.size; /* libyaml reads UTF-16, or says what is wrong */

    if (!has_nul && !looks_like_yaml(text.text)) {
        if (!strstr(text.text, "--"))
            return TREE_FAIL(error, &text, NO_SETTINGS);
        return shell_words_split(error, &text, &words) && flags_read(error, &text, &words, out);
    }

    const struct node *documents = tree_parse_documents(error, path, content);
    if (!documents)
        return false;
    if (documents->first->value->text && has_nul)
        return TREE_FAIL(error, documents, "the file is in UTF-16; save it as UTF-8 text");
    return find_settings(error, documents, out);
}

bool init_from(struct config_writer *writer, const struct init_request *request)
{
    const char *path = text_is(request->from, "-") ? "/dev/stdin" : request->from;
    struct list found = {0};

    if (!read_file(writer->error, path, &found))
        return false;
    if (request->ca && found.count > 1)
        return FAIL(writer->error, REASON_CONFIG, "%s has %zu issuers, and --ca-file cannot say which it is for",
                    request->from, found.count);
    writer_line(writer, "issuers:");
    FOR_EACH (const struct oidc *oidc, &found)
        if (!oidc_write(writer, oidc, request))
            return false;
    return true;
}
