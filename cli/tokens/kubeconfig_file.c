/* Saving new tokens in a kubeconfig, under the locks that kubectl takes. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/tokens/child.h"
#include "cli/tokens/kubeconfig.h"
#include "common/nolibs/bounds.h"
#include "common/nolibs/clock.h"
#include "common/nolibs/portable.h"
#include "common/util/file.h"
#include "common/util/json.h"
#include "common/util/text.h"

enum {
    POLL_MS = 20
};

struct kubeconfig_text {
    const char *path;
    const struct node *root;
    const char *user;
    const struct node *settings;
};

struct yaml_writer {
    const struct node *settings;
    struct oidc_tokens tokens;
    struct list lines;
};

static bool cannot_save(struct error *error, const struct kubeconfig_lock *file, int code)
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
static bool take_kubectl_locks(struct error *error, struct kubeconfig_lock *file, const struct list *locks,
                               const char **busy)
{
    FOR_EACH (const char *lock, locks) {
        int fd = open(lock, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);

        if (fd >= 0) {
            close(fd);
            file->locks[file->held++] = lock;
        } else if (errno == EEXIST) {
            *busy = lock;
            return false;
        } else if (lock == locks->at[0] ||
                   (errno != EACCES && errno != EROFS)) { /* a link may lead to a read-only directory */
            return FAIL(error, REASON_CONFIG, "cannot create %s: %s", lock, strerror(errno));
        }
    }
    return true;
}

/* Also locks the file itself. Otherwise two `run`s, through two hard links, would spend the same refresh-token. */
static bool open_file(struct error *error, struct kubeconfig_lock *file, const char **busy)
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

void kubeconfig_unlock(struct kubeconfig_lock *file)
{
    if (file->fd >= 0)
        close(file->fd);
    while (file->held)
        unlink(file->locks[--file->held]);
    signals_restore(&file->mask);
}

bool kubeconfig_lock(struct error *error, const char *path, int64_t timeout_ms, struct kubeconfig_lock *out)
{
    const struct list locks = list_locks(path);

    for (int64_t end = clock_steady_ms() + timeout_ms;; clock_sleep_ms(POLL_MS)) {
        const char *busy = NULL;
        struct stat status;

        *out = (struct kubeconfig_lock){.path = path, .fd = -1, .mask = signals_block_all()};
        if (take_kubectl_locks(error, out, &locks, &busy) && open_file(error, out, &busy))
            return true;
        kubeconfig_unlock(out);

        bool late = clock_steady_ms() > end;
        if (!busy || (busy == path && late))
            return false;
        if (busy != path && (late || (lstat(busy, &status) == 0 && clock_age_ms(status.st_mtim) > timeout_ms)))
            return FAIL(error, REASON_UNAVAILABLE, "the lock %s is held; if no kubectl is running, remove it", busy);
    }
}

bool kubeconfig_reserve(struct error *error, const struct kubeconfig_lock *file, size_t size)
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

static bool is_still_at_path(const struct kubeconfig_lock *file)
{
    struct stat ours, named;

    return fstat(file->fd, &ours) == 0 && S_ISREG(ours.st_mode) && stat(file->path, &named) == 0 &&
           ours.st_dev == named.st_dev && ours.st_ino == named.st_ino;
}

bool kubeconfig_reread(struct error *error, struct kubeconfig_lock *file, bool even_if_open, struct bytes *out)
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

void kubeconfig_end_lease(const struct kubeconfig_lock *file)
{
#ifdef __linux__
    fcntl(file->fd, F_SETLEASE, F_UNLCK);
#else
    (void)file;
#endif
}

bool kubeconfig_write(struct error *error, const struct kubeconfig_lock *file, struct bytes content)
{
    struct stat status;

    if (fstat(file->fd, &status) != 0)
        return cannot_save(error, file, errno);

    /* Empty lines cover the end of a longer text, so the file is whole after one write, even if we are killed. */
    size_t size = content.size;
    if (size < (size_t)status.st_size)
        size = (size_t)status.st_size;

    char *padded = xalloc(size + 1);
    if (!kubeconfig_reserve(error, file, size))
        return false;
    memset(padded, '\n', size);
    memcpy(padded, content.data, content.size);

    if (lseek(file->fd, 0, SEEK_SET) != 0 || !bytes_write(file->fd, (struct bytes){.data = padded, .size = size}) ||
        ftruncate(file->fd, (off_t)content.size) != 0 || fsync(file->fd) != 0)
        return cannot_save(error, file, errno);
    if (!is_still_at_path(file))
        return FAIL(error, REASON_UNAVAILABLE, "another program has replaced %s", file->path);
    return true;
}

const struct node *auth_provider_settings(const struct node *user)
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
        const struct node *settings = auth_provider_settings(tree_get(entry->value, "user"));
        const char *name = tree_text(entry->value, "name");

        if (!text_is(tree_text(settings, REFRESH_TOKEN_KEY), refresh_token))
            continue;
        file->settings = settings;
        file->user = name;
        if (text_is(name, wanted))
            break;
    }
    if (!file->settings)
        return FAIL(error, REASON_CONFIG, "%s no longer has the refresh-token that was used", file->path);
    return true;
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
    if (node->plain && text_only(node->text, LOWER UPPER DIGITS "+-._"))
        return node->text;
    return quote(node->text);
}

static void write_token(struct yaml_writer *writer, int indent, const char *key, const char *token)
{
    if (token)
        list_add(&writer->lines, xformat("%*s%s: %s", indent, "", key, quote(token)));
}

/* What follows a key or a dash. The entries of a map or a list get lines of their own. */
static const char *rest_of_line(const struct node *value)
{
    if (value->first)
        return "";
    if (value->text)
        return xformat(" %s", scalar_text(value));
    return value->kind == NODE_MAP ? " {}" : " []";
}

static void write_entries(struct yaml_writer *writer, const struct node *node, int indent)
{
    bool has_tokens = writer->settings && node == writer->settings;

    if (has_tokens) {
        write_token(writer, indent, ID_TOKEN_KEY, writer->tokens.id_token);
        write_token(writer, indent, REFRESH_TOKEN_KEY, writer->tokens.refresh_token);
    }
    for (const struct node_entry *entry = node->first; entry; entry = entry->next) {
        const struct node *key = entry->key, *value = entry->value;

        if (has_tokens && key && (text_is(key->text, ID_TOKEN_KEY) || text_is(key->text, REFRESH_TOKEN_KEY)))
            continue;
        if (key)
            list_add(&writer->lines, xformat("%*s%s:%s", indent, "", scalar_text(key), rest_of_line(value)));
        else
            list_add(&writer->lines, xformat("%*s-%s", indent, "", rest_of_line(value)));
        write_entries(writer, value, indent + 2);
    }
}

/* The whole file with these tokens. Files that differ only in layout or in their tokens give the same text. */
static const char *write_whole_file(const struct kubeconfig_text *file, struct oidc_tokens tokens)
{
    struct yaml_writer writer = {.settings = file->settings, .tokens = tokens};

    write_entries(&writer, file->root, 0);
    return xformat("%s\n", list_join(&writer.lines, "\n"));
}

/* Where `wanted` first stands on a node's line or below it; or NULL. */
static const char *find(const char *text, const struct node *node, const char *wanted)
{
    for (unsigned line = 1; line < node->line; line++) {
        text = strchr(text, '\n');
        if (!text)
            return NULL;
        text++;
    }
    return strstr(text, wanted);
}

static const char *put(const char *text, const char *at, size_t size, const char *insert)
{
    if (!at)
        return text;
    return xformat("%.*s%s%s", (int)(at - text), text, insert, at + size);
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
    if (old->plain && !is_word)
        token = quote(token);
    return put(text, strstr(at + strlen(key), old->text), strlen(old->text), token);
}

/* Puts a first id-token on a line of its own, above the refresh-token. */
static const char *insert(const char *text, const struct node *settings, const char *token)
{
    const char *line = find(text, tree_place(settings, REFRESH_TOKEN_KEY), "");

    if (!line || !token || tree_get(settings, ID_TOKEN_KEY))
        return text;

    int indent = (int)strspn(line, " \t");
    const char *newline = strstr(text, "\r\n") ? "\r\n" : "\n";
    const char *entry = xformat(ID_TOKEN_KEY ": %s", quote(token));
    if (line[indent] == '"') /* the file is JSON */
        entry = xformat("\"" ID_TOKEN_KEY "\": %s,", quote(token));
    return put(text, line, 0, xformat("%.*s%s%s", indent, line, entry, newline));
}

/* Whether `text` reads as the old file with these tokens. */
static bool reads_back(struct error *error, const struct kubeconfig_text *old, const char *text,
                       struct oidc_tokens tokens)
{
    struct kubeconfig_text fresh = *old;

    if (!parse(error, bytes_of(text), tokens.refresh_token, &fresh))
        return false;

    const struct oidc_tokens found = {.id_token = tree_text(fresh.settings, ID_TOKEN_KEY),
                                      .refresh_token = tokens.refresh_token};
    if (!text_is(write_whole_file(&fresh, found), write_whole_file(old, tokens)))
        return FAIL(error, REASON_CONFIG, "cannot put the new tokens into %s", old->path);
    return true;
}

const char *kubeconfig_with_tokens(struct error *error, const char *path, struct bytes content,
                                   const struct renewal *renewal)
{
    struct kubeconfig_text file = {.path = path, .user = renewal->user};
    struct oidc_tokens tokens = renewal->tokens;
    const char *text = content.data;

    if (!parse(error, content, renewal->spent, &file))
        return NULL;
    if (!tokens.id_token)
        tokens.id_token = tree_text(file.settings, ID_TOKEN_KEY);
    text = replace(text, file.settings, REFRESH_TOKEN_KEY, tokens.refresh_token);
    text = replace(text, file.settings, ID_TOKEN_KEY, tokens.id_token);
    text = insert(text, file.settings, tokens.id_token);
    if (!reads_back(error, &file, text, tokens))
        text = write_whole_file(&file, tokens);
    if (!reads_back(error, &file, text, tokens))
        return NULL;
    return text;
}
