/* Saving new tokens in a kubeconfig, under the locks that kubectl takes. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/tokens/kubeconfig.h"
#include "common/nolibs/bounds.h"
#include "common/nolibs/clock.h"
#include "common/nolibs/portable.h"
#include "common/util/file.h"
#include "common/util/json.h"
#include "common/util/text.h"

/* A kubeconfig that is locked for a change. */

enum {
    POLL_MS = 20
};

static bool cannot_save(struct error *error, const struct locked_file *file, int code)
{
    return FAIL(error, REASON_CONFIG, "cannot save %s: %s", file->path, strerror(code));
}

/* kubectl adds ".lock" to the name that it was given. That may be any symbolic link on the way, or the file. */
static struct list list_locks(const char *path)
{
    const struct list chain = file_link_chain(path);
    struct list locks = {0};

    FOR_EACH (const char *name, &chain)
        list_add(&locks, xformat("%s.lock", name));
    return locks;
}

/* Sets `*busy` to a lock that another program holds. */
static bool take_kubectl_locks(struct error *error, struct locked_file *file, const struct list *locks,
                               const char **busy)
{
    for (size_t i = 0; i < locks->count; i++) {
        const char *lock = locks->at[i];
        int fd = open(lock, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);

        if (fd >= 0) {
            close(fd);
            file->locks[file->held++] = lock;
        } else if (errno == EEXIST) {
            *busy = lock;
            return false;
        } else if (i == 0 || (errno != EACCES && errno != EROFS)) { /* a link may lead to a read-only directory */
            return FAIL(error, REASON_CONFIG, "cannot create %s: %s", lock, strerror(errno));
        }
    }
    return true;
}

/* Also locks the file itself. Otherwise two `run`s, through two hard links, would spend the same refresh-token. */
static bool open_file(struct error *error, struct locked_file *file, const char **busy)
{
    struct stat status;

    if (file->fd >= 0)
        close(file->fd);
    file->fd = open(file->path, O_RDWR | O_CLOEXEC | O_NOCTTY);
    if (file->fd < 0 || fstat(file->fd, &status) != 0)
        return cannot_save(error, file, errno);
    if (!S_ISREG(status.st_mode))
        return FAIL(error, REASON_CONFIG, "cannot save %s: it is not a regular file", file->path);
    if (fcntl(file->fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0 || errno != EAGAIN)
        return true;
    *busy = file->path;
    return FAIL(error, REASON_UNAVAILABLE, "another program has locked %s", file->path);
}

void locked_close(struct locked_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    while (file->held)
        unlink(file->locks[--file->held]);
    sigprocmask(SIG_SETMASK, &file->mask, NULL);
}

bool locked_open(struct error *error, const char *path, int64_t timeout_ms, struct locked_file *out)
{
    const struct list locks = list_locks(path);
    sigset_t all;

    sigfillset(&all);
    for (int64_t end = clock_steady_ms() + timeout_ms;; clock_sleep_ms(POLL_MS)) {
        const char *busy = NULL;
        struct stat status;

        *out = (struct locked_file){.path = path, .fd = -1};
        sigprocmask(SIG_BLOCK, &all, &out->mask);
        if (take_kubectl_locks(error, out, &locks, &busy) && open_file(error, out, &busy))
            return true;
        locked_close(out);

        bool late = clock_steady_ms() > end;
        if (!busy || (busy == path && late))
            return false;
        if (busy != path && (late || (lstat(busy, &status) == 0 && clock_age_ms(status.st_mtim) > timeout_ms)))
            return FAIL(error, REASON_UNAVAILABLE, "the lock %s is held; if no kubectl is running, remove it", busy);
    }
}

bool locked_reserve(struct error *error, const struct locked_file *file, size_t size)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
        return cannot_save(error, file, EFBIG);
#ifdef __linux__
    if (fallocate(file->fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)size) != 0 && errno != EOPNOTSUPP)
        return cannot_save(error, file, errno);
#endif
    return true;
}

static bool is_still_at_path(const struct locked_file *file)
{
    struct stat ours, named;

    return fstat(file->fd, &ours) == 0 && S_ISREG(ours.st_mode) && stat(file->path, &named) == 0 &&
           ours.st_dev == named.st_dev && ours.st_ino == named.st_ino;
}

bool locked_read(struct error *error, struct locked_file *file, bool even_if_open, struct bytes *out)
{
    const char *busy;

    if (!is_still_at_path(file) && !open_file(error, file, &busy))
        return false;

#ifdef __linux__
    /* The kernel signals the holder of a lease when another program waits. SIGIO would end us; SIGURG does nothing.
     * Only the file's owner gets a lease, and not on every file system: then go on without one. */
    fcntl(file->fd, F_SETSIG, SIGURG);
    if (fcntl(file->fd, F_SETLEASE, F_WRLCK) != 0 && errno == EAGAIN && !even_if_open)
        return FAIL(error, REASON_UNAVAILABLE, "another program has %s open", file->path);
#else
    (void)even_if_open;
#endif
    if (lseek(file->fd, 0, SEEK_SET) != 0 || !bytes_read(file->fd, MAX_YAML_BYTES, out))
        return cannot_save(error, file, errno);
    return true;
}

void locked_share(const struct locked_file *file)
{
#ifdef __linux__
    fcntl(file->fd, F_SETLEASE, F_UNLCK);
#else
    (void)file;
#endif
}

bool locked_write(struct error *error, const struct locked_file *file, struct bytes content)
{
    struct stat status;

    if (fstat(file->fd, &status) != 0)
        return cannot_save(error, file, errno);

    /* Empty lines cover the end of a longer text, so the file is whole after one write, even if we are killed. */
    size_t size = (size_t)status.st_size > content.size ? (size_t)status.st_size : content.size;
    char *padded = xalloc(size + 1);
    if (!locked_reserve(error, file, size))
        return false;
    memset(padded, '\n', size);
    memcpy(padded, content.data, content.size);

    if (lseek(file->fd, 0, SEEK_SET) != 0 || !bytes_write(file->fd, (struct bytes){.data = padded, .size = size}) ||
        ftruncate(file->fd, (off_t)content.size) != 0 || fsync(file->fd) != 0)
        return cannot_save(error, file, errno);
    return is_still_at_path(file) || FAIL(error, REASON_UNAVAILABLE, "another program has replaced %s", file->path);
}

/* Putting an auth-provider's new tokens into the text of its kubeconfig. */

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
    for (const struct node_entry *entry = users ? users->first : NULL; entry; entry = entry->next) {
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
    for (const struct node_entry *entry = node->first; entry; entry = entry->next) {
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
    struct writer writer = {.settings = file->settings, .tokens = tokens};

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

    const struct tokens found = {.id = tree_text(fresh.settings, ID_TOKEN_KEY), .refresh = tokens.refresh};
    return text_is(write_whole_file(&fresh, found), write_whole_file(old, tokens)) ||
           FAIL(error, REASON_CONFIG, "cannot put the new tokens into %s", old->path);
}

const char *rewrite(struct error *error, const char *path, struct bytes content, const struct renewal *renewal)
{
    struct kubeconfig_text file = {.path = path, .user = renewal->user};
    struct tokens tokens = {.id = renewal->id_token, .refresh = renewal->refresh_token};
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
