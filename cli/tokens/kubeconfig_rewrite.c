#include "cli/tokens/kubeconfig_rewrite.h"

#include <string.h>

#include "common/util/json.h"
#include "common/util/text.h"

struct tokens {
    const char *id, *refresh;
};

struct kubeconfig_text {
    const char *path;
    const struct node *root;
    const char *user;
    const struct node *settings;
};

const struct node *rewrite_settings(const struct node *user)
{
    const struct node *settings = tree_get(tree_get(user, "auth-provider"), "config");

    return settings && settings->kind == NODE_MAP ? settings : NULL;
}

/* Finds the user who has this refresh-token. Another program may have changed its name, or given it to several. */
static bool parse(struct error *error, struct bytes content, const char *refresh_token, struct kubeconfig_text *file)
{
    const char *wanted = file->user;

    file->settings = NULL;
    file->root = tree_parse(error, file->path, content);
    if (!file->root)
        return false;

    const struct node *users = tree_get(file->root, "users");
    for (const struct entry *entry = users ? users->first : NULL; entry; entry = entry->next) {
        const struct node *settings = rewrite_settings(tree_get(entry->value, "user"));
        const char *name = tree_text(entry->value, "name");

        if (!text_is(tree_text(settings, REFRESH_TOKEN_KEY), refresh_token))
            continue;
        file->settings = settings;
        file->user = name;
        if (text_is(name, wanted))
            break;
    }
    return file->settings || FAIL(error, REASON_CONFIG, "%s no longer has the refresh-token that was used", file->path);
}

/* A JSON string is a YAML one too. */
static const char *quote(const char *text)
{
    return json_show(json_string(text));
}

/* A bare word stays bare, so that a number or a boolean remains one. */
static const char *scalar_text(const struct node *node)
{
    if (node->kind == NODE_NULL)
        return "null";
    return node->plain && text_only(node->text, LOWER UPPER DIGITS "+-._") ? node->text : quote(node->text);
}

struct writer {
    const struct node *settings;
    struct tokens tokens;
    struct list lines;
};

static void write_token(struct writer *writer, int indent, const char *key, const char *token)
{
    if (token)
        list_add(&writer->lines, xformat("%*s%s: %s", indent, "", key, quote(token)));
}

static void write_entries(struct writer *writer, const struct node *node, int indent)
{
    bool has_tokens = writer->settings && node == writer->settings;

    if (has_tokens) {
        write_token(writer, indent, ID_TOKEN_KEY, writer->tokens.id);
        write_token(writer, indent, REFRESH_TOKEN_KEY, writer->tokens.refresh);
    }
    for (const struct entry *entry = node->first; entry; entry = entry->next) {
        const struct node *key = entry->key, *value = entry->value;
        const char *empty = value->kind == NODE_MAP ? "{}" : "[]";

        if (has_tokens && key && (text_is(key->text, ID_TOKEN_KEY) || text_is(key->text, REFRESH_TOKEN_KEY)))
            continue;
        list_add(&writer->lines, xformat("%*s%s%s%s%s", indent, "", key ? scalar_text(key) : "", key ? ":" : "-",
                                         value->first ? "" : " ",
                                         value->first  ? ""
                                         : value->text ? scalar_text(value)
                                                       : empty));
        write_entries(writer, value, indent + 2);
    }
}

/* The whole file with these tokens. Files that differ only in layout or in their tokens give the same text. */
static const char *write_whole_file(const struct kubeconfig_text *file, struct tokens tokens)
{
    struct writer writer = {file->settings, tokens};

    write_entries(&writer, file->root, 0);
    return xformat("%s\n", list_join(&writer.lines, "\n"));
}

/* Where `wanted` first stands on a node's line or below it; or NULL. */
static const char *find(const char *text, const struct node *node, const char *wanted)
{
    for (unsigned line = 1; text && line < node->line; line++) {
        const char *end = strchr(text, '\n');

        text = end ? end + 1 : NULL;
    }
    return text ? strstr(text, wanted) : NULL;
}

static const char *put(const char *text, const char *at, size_t size, const char *insert)
{
    return at ? xformat("%.*s%s%s", (int)(at - text), text, insert, at + size) : text;
}

/* Adds no line, so the tree's line numbers stay true. */
static const char *replace(const char *text, const struct node *settings, const char *key, const char *token)
{
    const struct node *old = tree_get(settings, key);
    const char *at = find(text, tree_place(settings, key), key);

    if (!at || !token || !old || !old->text || text_is(old->text, token))
        return text;
    if (!*old->text) /* written as "" */
        return put(text, strpbrk(at + strlen(key) + 1, "\"'"), 2, quote(token));

    bool is_word =
        strchr(LOWER UPPER, *token) && text_only(token, LOWER UPPER DIGITS "-._") && strlen(token) > strlen("false");
    return put(text, strstr(at + strlen(key), old->text), strlen(old->text),
               old->plain && !is_word ? quote(token) : token);
}

/* Puts a first id-token on a line of its own, above the refresh-token. */
static const char *insert(const char *text, const struct node *settings, const char *token)
{
    const char *line = find(text, tree_place(settings, REFRESH_TOKEN_KEY), "");

    if (!line || !token || tree_get(settings, ID_TOKEN_KEY))
        return text;

    int indent = (int)strspn(line, " \t");
    const char *form = line[indent] == '"' ? "\"" : "";
    return put(text, line, 0,
               xformat("%.*s%s" ID_TOKEN_KEY "%s: %s%s%s", indent, line, form, form, quote(token), *form ? "," : "",
                       strstr(text, "\r\n") ? "\r\n" : "\n"));
}

/* Whether `text` reads as the old file with these tokens. */
static bool reads_back(struct error *error, const struct kubeconfig_text *old, const char *text, struct tokens tokens)
{
    struct kubeconfig_text fresh = *old;

    if (!parse(error, bytes_of(text), tokens.refresh, &fresh))
        return false;

    const struct tokens found = {tree_text(fresh.settings, ID_TOKEN_KEY), tokens.refresh};
    return text_is(write_whole_file(&fresh, found), write_whole_file(old, tokens)) ||
           FAIL(error, REASON_CONFIG, "cannot put the new tokens into %s", old->path);
}

const char *rewrite(struct error *error, const char *path, struct bytes content, const struct renewal *renewal)
{
    struct kubeconfig_text file = {.path = path, .user = renewal->user};
    struct tokens tokens = {renewal->id_token, renewal->refresh_token};
    const char *text = content.data;

    if (!parse(error, content, renewal->spent, &file))
        return NULL;
    if (!tokens.id)
        tokens.id = tree_text(file.settings, ID_TOKEN_KEY);
    text = replace(text, file.settings, REFRESH_TOKEN_KEY, tokens.refresh);
    text = replace(text, file.settings, ID_TOKEN_KEY, tokens.id);
    text = insert(text, file.settings, tokens.id);
    if (!reads_back(error, &file, text, tokens))
        text = write_whole_file(&file, tokens);
    return reads_back(error, &file, text, tokens) ? text : NULL;
}
