/* Keys in a home directory, which whoever had the account for a moment could have put there. Nothing here writes. */
#include <fcntl.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/admin/enable/parts.h"
#include "cli/admin/enable/sshd_config.h"
#include "common/nolibs/bounds.h"
#include "common/util/text.h"

struct list keys_guarded_groups(void)
{
    const struct list lines = sshd_read_lines();
    struct list groups = {0};

    for (size_t i = 0; i < lines.count; i++) {
        const struct sshd_line *line = lines.at[i];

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
        if (*at != '%' || !at[1])
            list_add(&pieces, text_slice(at, 1));
        else if (*++at == 'h')
            list_add(&pieces, entry->pw_dir);
        else if (*at == 'u')
            list_add(&pieces, entry->pw_name);
        else
            list_add(&pieces, *at == 'U' ? xformat("%u", entry->pw_uid) : "%");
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

    bool is_file = stat(path, &status) == 0 && S_ISREG(status.st_mode);
    int fd = is_file ? open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    /* Its owner could hide a key behind a mode or a megabyte of comments. */
    if (is_file && (fd < 0 || !bytes_read(fd, MAX_FILE_BYTES, &content) || strlen(content.data) != content.size))
        list_add(&keys, path);
    close(fd);
    setfsuid(geteuid());
    setfsgid(getegid());

    const struct list lines = text_split(content.data, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = text_trim(lines.at[i]);

        if (*line && *line != '#')
            list_add(&keys, line);
    }
    return keys;
}

/* Whether one of the keys is in none of the files. */
static bool has_more(const struct list *keys, const struct list *patterns, const struct passwd *entry)
{
    struct map *known = map_new();
    bool is_new = false;

    for (size_t i = 0; keys->count && i < patterns->count; i++) {
        const struct list others = read_keys(expand(patterns->at[i], entry), entry);

        for (size_t j = 0; j < others.count; j++)
            map_put(known, others.at[j], entry);
    }
    for (size_t i = 0; i < keys->count; i++)
        is_new |= !map_get(known, keys->at[i]);
    return is_new;
}

struct list keys_that_would_stop(const struct list *accounts, const struct list *before, const struct list *after)
{
    struct list files = {0};

    for (size_t i = 0; i < accounts->count; i++) {
        const struct passwd *entry = getpwnam(accounts->at[i]);

        for (size_t j = 0; entry && j < before->count; j++) {
            const char *path = expand(before->at[j], entry);
            const struct list keys = read_keys(path, entry);

            if (has_more(&keys, after, entry))
                list_add(&files, path);
        }
    }
    return files;
}
