#include "tools/cli/run/rewrite.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/bounds.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/text.h"

struct tokens {
    const char *id, *refresh;
};

const struct node *rewrite_settings(const struct kube_context *context)
{
    const struct node *settings = tree_get(tree_get(context->user->node, "auth-provider"), "config");

    return settings && settings->kind == NODE_MAP ? settings : NULL;
}

static bool parse(struct job *job, const char *context_name, struct kubeconfig_text *file)
{
    const void *root = file->root = tree_parse(job, file->path, file->content);

    return root && kubeconfig_select(job, &(struct list){&root, 1, 0}, context_name, &file->context);
}

bool rewrite_open(struct job *job, const char *path, const char *context_name, struct kubeconfig_text *out)
{
    out->path = path;
    return file_read(job, path, MAX_YAML_BYTES, &out->content) && parse(job, context_name, out);
}

/* A JSON string is a YAML one too. */
static const char *quote(struct job *job, const char *text)
{
    return json_show(job, json_keep(job, json_string(text)));
}

/* A bare word stays bare, so that a number or a boolean remains one. */
static const char *spell(struct job *job, const struct node *node)
{
    if (node->kind == NODE_NULL)
        return "null";
    return node->plain && text_only(node->text, LOWER UPPER DIGITS "+-._") ? node->text : quote(job, node->text);
}

struct writer {
    struct job *job;
    const struct node *settings;
    struct tokens tokens;
    struct list lines;
};

static void write_token(struct writer *writer, int indent, const char *key, const char *token)
{
    if (token)
        list_add(writer->job, &writer->lines,
                 job_format(writer->job, "%*s%s: %s", indent, "", key, quote(writer->job, token)));
}

static void write_entries(struct writer *writer, const struct node *node, int indent)
{
    struct job *job = writer->job;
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
        list_add(job, &writer->lines,
                 job_format(job, "%*s%s%s%s%s", indent, "", key ? spell(job, key) : "", key ? ":" : "-",
                            value->first ? "" : " ",
                            value->first  ? ""
                            : value->text ? spell(job, value)
                                          : empty));
        write_entries(writer, value, indent + 2);
    }
}

/* The whole file with these tokens. Two files that say the same otherwise give the same text. */
static const char *write_afresh(struct job *job, const struct kubeconfig_text *file, struct tokens tokens)
{
    struct writer writer = {job, rewrite_settings(&file->context), tokens};

    write_entries(&writer, file->root, 0);
    return job_format(job, "%s\n", list_join(job, &writer.lines, "\n"));
}

/* Where `wanted` first stands on a node's line or below it; or NULL. */
static const char *find(const char *text, const struct node *node, const char *wanted)
{
    for (unsigned line = 1; text && line < node->line; line++)
        if ((text = strchr(text, '\n')))
            text++;
    return text ? strstr(text, wanted) : NULL;
}

static const char *put(struct job *job, const char *text, const char *at, size_t size, const char *insert)
{
    return at ? job_format(job, "%.*s%s%s", (int)(at - text), text, insert, at + size) : text;
}

/* Adds no line, so the tree's line numbers stay true. */
static const char *replace(struct job *job, const char *text, const struct node *settings, const char *key,
                           const char *token)
{
    const struct node *old = tree_get(settings, key);
    const char *at = find(text, tree_place(settings, key), key);

    if (!at || !token || !old || !old->text || text_is(old->text, token))
        return text;
    if (!*old->text) /* written as "" */
        return put(job, text, strpbrk(at + strlen(key) + 1, "\"'"), 2, quote(job, token));

    bool is_word =
        strchr(LOWER UPPER, *token) && text_only(token, LOWER UPPER DIGITS "-._") && strlen(token) > strlen("false");
    return put(job, text, strstr(at + strlen(key), old->text), strlen(old->text),
               old->plain && !is_word ? quote(job, token) : token);
}

/* Puts a first id-token on a line of its own, above the refresh-token. */
static const char *insert(struct job *job, const char *text, const struct node *settings, const char *token)
{
    const char *line = find(text, tree_place(settings, REFRESH_TOKEN_KEY), "");

    if (!line || !token || tree_get(settings, ID_TOKEN_KEY))
        return text;

    int indent = (int)strspn(line, " \t");
    const char *form = line[indent] == '"' ? "\"" : "";
    return put(job, text, line, 0,
               job_format(job, "%.*s%s" ID_TOKEN_KEY "%s: %s%s%s", indent, line, form, form, quote(job, token),
                          *form ? "," : "", strstr(text, "\r\n") ? "\r\n" : "\n"));
}

/* Whether `text` reads as the old file with these tokens. */
static bool says(struct job *job, const struct kubeconfig_text *old, const char *text, struct tokens tokens)
{
    struct kubeconfig_text fresh = {old->path, bytes_of(text)};

    if (!parse(job, old->context.name, &fresh))
        return false;

    const struct node *settings = rewrite_settings(&fresh.context);
    const struct tokens found = {tokens.id ? tree_text(settings, ID_TOKEN_KEY) : NULL,
                                 tree_text(settings, REFRESH_TOKEN_KEY)};
    return text_is(write_afresh(job, &fresh, found), write_afresh(job, old, tokens));
}

/* For a mount point, which cannot be replaced. Room is taken first, so that a full disk spoils nothing. */
static bool overwrite(const char *path, struct bytes content)
{
    int fd = open(path, O_RDWR | O_CLOEXEC);

    if (fd < 0)
        return false;
    errno = posix_fallocate(fd, 0, (off_t)content.size);

    bool ok = errno == 0 && bytes_write(fd, content) && ftruncate(fd, (off_t)content.size) == 0 && fsync(fd) == 0;
    return close(fd) == 0 && ok;
}

static bool save(struct job *job, const char *path, struct bytes content)
{
    char real[PATH_MAX];
    struct stat status;
    int directory = -1;
    bool ok = realpath(path, real) && stat(real, &status) == 0 && eaccess(real, W_OK) == 0;

    if (ok) {
        const char *name = strrchr(real, '/') + 1;

        directory = open(file_beside(job, real, "."), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        ok = directory >= 0 && file_replace(job, directory, name, status.st_mode & ACCESSPERMS, content, true) &&
             (fchownat(directory, name, status.st_uid, status.st_gid, AT_SYMLINK_NOFOLLOW) == 0 || errno == EPERM);
        if (!ok && errno == EBUSY)
            ok = overwrite(real, content);
    }
    if (!ok)
        job_fail(job, REASON_CONFIG, "cannot save %s: %s", path, text_errno(job, errno));
    if (directory >= 0)
        close(directory);
    return ok;
}

bool rewrite_try(struct job *job, const struct kubeconfig_text *file)
{
    return save(job, file->path, file->content);
}

bool rewrite_save(struct job *job, const struct kubeconfig_text *file, const char *id_token, const char *refresh_token)
{
    const struct node *settings = rewrite_settings(&file->context);
    const struct tokens tokens = {id_token, refresh_token};
    const char *text = file->content.data;

    text = replace(job, text, settings, REFRESH_TOKEN_KEY, refresh_token);
    text = replace(job, text, settings, ID_TOKEN_KEY, id_token);
    text = insert(job, text, settings, id_token);
    if (!says(job, file, text, tokens))
        text = write_afresh(job, file, tokens);
    return says(job, file, text, tokens) && save(job, file->path, bytes_of(text));
}
