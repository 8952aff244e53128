/*
 * Reads sshd's settings and the accounts' authorized keys. Nothing here changes them. `sshd -T` does not show Match
 * blocks, so the files are read too.
 */
#include <fcntl.h>
#include <fnmatch.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/admin/enable/enable.h"
#include "common/nolibs/bounds.h"
#include "common/util/text.h"

enum {
    MAX_INCLUDE_DEPTH = 16
};

/* NULL for a comment or an empty line. */
static struct sshd_line *parse_line(const char *file, const char *text)
{
    const char *line = text_trim(text), *rest = line + strcspn(line, SPACES "=");
    const struct list words = text_split(rest + strspn(rest, SPACES "="), SPACES "\"");
    struct sshd_line *parsed =
        XCOPY((struct sshd_line){.file = file, .keyword = text_lowercase(text_slice(line, (size_t)(rest - line)))});

    if (!*line || *line == '#')
        return NULL;
    FOR_EACH (const char *word, &words) {
        if (*word == '#')
            break;
        list_add(&parsed->values, word);
    }
    return parsed;
}

static struct list find_included(const char *pattern)
{
    return file_glob(file_beside(SSHD_CONFIG, pattern));
}

/* A Match block ends with its file, or at "Match all". */
static void read_file(const char *file, const struct sshd_line *outer, int depth, struct list *out)
{
    const struct list lines = file_read_lines(file);
    const struct sshd_line *match = outer;

    FOR_EACH (const char *text, &lines) {
        struct sshd_line *line = parse_line(file, text);

        if (!line)
            continue;
        if (text_is(line->keyword, "match")) {
            bool ends_block = text_is_any_case(list_join(&line->values, " "), "all");

            match = ends_block ? outer : line;
            continue;
        }
        line->match = match;
        list_add(out, line);
        if (!text_is(line->keyword, "include") || depth >= MAX_INCLUDE_DEPTH)
            continue;
        FOR_EACH (const char *pattern, &line->values) {
            const struct list paths = find_included(pattern);

            FOR_EACH (const char *path, &paths)
                read_file(path, match, depth + 1, out);
        }
    }
}

struct list sshd_read_lines(void)
{
    struct list lines = {0};

    read_file(SSHD_CONFIG, NULL, 0, &lines);
    return lines;
}

bool sshd_file_is_ours(const char *path)
{
    return text_is(path, SSHD_SETTINGS) || text_is(path, SSHD_KEYS) || text_is(path, SSHD_OF_GUIDES);
}

static bool fits_ours(const char *pattern)
{
    return fnmatch(file_beside(SSHD_CONFIG, pattern), SSHD_SETTINGS, FNM_PATHNAME) == 0;
}

bool sshd_line_includes_ours(const struct sshd_line *line)
{
    if (!text_is(line->keyword, "include") || line->match || !text_is(line->file, SSHD_CONFIG))
        return false;
    FOR_EACH (const char *pattern, &line->values)
        if (fits_ours(pattern))
            return true;
    return false;
}

static const struct map *ask_sshd(struct error *error, const char *config)
{
    struct map *settings = map_new();
    const char *output;

    if (!tool_capture(error, (const char *[]){"sshd", "-T", "-f", config, NULL}, &output))
        return NULL;

    const struct list lines = text_split(output, "\n");
    FOR_EACH (const char *text, &lines) {
        const struct sshd_line *line = parse_line(config, text);

        if (line)
            map_put(settings, line->keyword, list_join(&line->values, " "));
    }
    return settings;
}

const struct map *sshd_settings(struct error *error)
{
    return ask_sshd(error, SSHD_CONFIG);
}

/* Adds an Include line for each file that the pattern would find. */
static void include_each(const char *pattern, const char *settings, const char *keys, struct list *out)
{
    const struct list found = find_included(pattern);
    struct list paths = {0};

    FOR_EACH (const char *path, &found)
        if (!sshd_file_is_ours(path))
            list_add(&paths, path);
    if (fits_ours(pattern)) {
        list_add(&paths, SSHD_SETTINGS);
        list_add(&paths, SSHD_KEYS);
    }
    list_sort(&paths);
    FOR_EACH (const char *path, &paths) {
        if (text_is(path, SSHD_KEYS))
            path = plan_draft(keys);
        else if (text_is(path, SSHD_SETTINGS))
            path = plan_draft(settings);
        list_add(out, xformat("Include \"%s\"", path));
    }
}

const struct map *sshd_settings_with(struct error *error, const char *settings, const char *keys)
{
    const struct list lines = file_read_lines(SSHD_CONFIG);
    struct list draft = {0};

    FOR_EACH (const char *text, &lines) {
        const struct sshd_line *line = parse_line(SSHD_CONFIG, text);

        if (!line || !sshd_line_includes_ours(line)) {
            list_add(&draft, text);
            continue;
        }
        FOR_EACH (const char *pattern, &line->values)
            include_each(pattern, settings, keys, &draft);
    }
    return ask_sshd(error, plan_draft(xformat("%s\n", list_join(&draft, "\n"))));
}

bool sshd_says_yes(const struct map *settings, const char *keyword)
{
    return text_is(map_get(settings, keyword), "yes");
}

/* Authorized keys. Anyone who has had an account for a moment could have put a key in its home directory. */

struct list keys_guarded_groups(void)
{
    const struct list lines = sshd_read_lines();
    struct list groups = {0};

    FOR_EACH (const struct sshd_line *line, &lines) {
        if (!sshd_file_is_ours(line->file) || !line->match || line->match->values.count != 2)
            continue;

        const struct list named = text_split(line->match->values.at[1], ",");
        if (text_is(line->keyword, "authorizedkeysfile") && text_is_any_case(line->match->values.at[0], "group"))
            list_extend(&groups, &named);
    }
    return groups;
}

const char *keys_block(const struct list *groups)
{
    return xformat(
        FILE_HEADER
        "# Tokens open these groups' accounts. A key that a token's holder adds to ~/.ssh must open nothing.\n"
        "Match Group %s\n"
        "    AuthorizedKeysFile " KEYS_DIRECTORY "/%%u\n",
        list_join(groups, ","));
}

static const char *expand(const char *pattern, const struct passwd *entry)
{
    struct list pieces = {0};

    for (const char *at = pattern; *at; at++) {
        if (*at != '%' || !at[1]) {
            list_add(&pieces, text_slice(at, 1));
            continue;
        }
        at++;
        if (*at == 'h')
            list_add(&pieces, entry->pw_dir);
        else if (*at == 'u')
            list_add(&pieces, entry->pw_name);
        else if (*at == 'U')
            list_add(&pieces, xformat("%u", entry->pw_uid));
        else
            list_add(&pieces, "%");
    }
    return file_beside(xformat("%s/", entry->pw_dir), list_join(&pieces, ""));
}

/* It reads as the account, as sshd does. So a link leads to nothing of root's, and NFS does not refuse. */
static struct list read_keys(const char *path, const struct passwd *entry)
{
    struct bytes content = bytes_of("");
    struct list keys = {0};
    struct stat status;

    setfsgid(entry->pw_gid);
    setfsuid(entry->pw_uid);

    if (stat(path, &status) == 0 && S_ISREG(status.st_mode)) {
        int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

        /* The owner could hide a key by the file's mode or size. So a file that cannot be read counts as a key. */
        if (fd < 0 || !bytes_read(fd, MAX_FILE_BYTES, &content) || strlen(content.data) != content.size)
            list_add(&keys, path);
        close(fd);
    }
    setfsuid(geteuid());
    setfsgid(getegid());

    const struct list lines = text_split(content.data, "\n");
    FOR_EACH (const char *text, &lines) {
        const char *line = text_trim(text);

        if (*line && *line != '#')
            list_add(&keys, line);
    }
    return keys;
}

/* Whether one of the keys is in none of the files. */
static bool has_other_key(const struct list *keys, const struct list *patterns, const struct passwd *entry)
{
    struct map *known = map_new();

    if (keys->count == 0)
        return false;
    FOR_EACH (const char *pattern, patterns) {
        const struct list others = read_keys(expand(pattern, entry), entry);

        FOR_EACH (const char *key, &others)
            map_put(known, key, entry);
    }
    FOR_EACH (const char *key, keys)
        if (!map_get(known, key))
            return true;
    return false;
}

struct list keys_that_would_stop(const struct list *accounts, const struct list *before, const struct list *after)
{
    struct list files = {0};

    FOR_EACH (const char *account, accounts) {
        const struct passwd *entry = getpwnam(account);

        if (!entry)
            continue;
        FOR_EACH (const char *pattern, before) {
            const char *path = expand(pattern, entry);
            const struct list keys = read_keys(path, entry);

            if (has_other_key(&keys, after, entry))
                list_add(&files, path);
        }
    }
    return files;
}
