/* Whom the rules of sudoers name. */
#include "host/accounts/sudoers.h"

#include <limits.h>
#include <stdlib.h>

#include "common/util/file.h"
#include "common/util/text.h"

#define SEPARATORS SPACES ",:=\"\\"

/* A rule starts with "USERS HOST =". So the last word before the "=" is not a user. */
static void add_rule(const char *file, const char *text, struct sudoers *out)
{
    bool is_alias = text_after(text, "User_Alias") != NULL;
    const char *words = text;

    if (!is_alias)
        words = text_slice(text, strcspn(text, "="));

    struct list users = text_split(words, SEPARATORS);
    if (users.count == 0)
        return;
    if (text_after(text, "Defaults"))
        users.count = 0;
    else if (!is_alias)
        users.count--;
    list_add(&out->rules, XCOPY((struct sudoers_rule){.file = file, .text = text, .users = users}));
}

static void read_file(const char *file, struct map *seen, struct sudoers *out);

/* For a line that starts with "@include" or "#include". A "%h" in the path stands for any host's name. */
static void read_included(const char *file, const char *line, struct map *seen, struct sudoers *out)
{
    const char *rest = line + strlen("@include"), *directory = text_after(rest, "dir");
    const struct list pieces = text_split(text_trim(directory ? directory : rest), "\"");
    const char *path = file_beside(file, list_join(&pieces, "")), *host = strstr(path, "%h");

    if (host)
        path = xformat("%.*s*%s", (int)(host - path), path, host + strlen("%h"));

    const char *pattern = path;
    if (directory)
        pattern = text_url_join(path, "/*");

    const struct list found = file_glob(pattern);
    FOR_EACH (const char *included, &found)
        if (!directory || !strpbrk(strrchr(included, '/'), ".~")) /* In a directory, sudo skips such names. */
            read_file(included, seen, out);
    if (directory && file_is_same(path, SUDOERS_D)) {
        out->includes_drop_ins = true;
        out->below_drop_ins = out->rules.count;
    }
}

/* `seen` has the real path of each file that was read, which ends a loop of includes. */
static void read_file(const char *file, struct map *seen, struct sudoers *out)
{
    const char *real = realpath(file, xalloc(PATH_MAX));

    if (!real || !map_put(seen, real, real))
        return;

    const struct list lines = file_read_lines(file);
    struct list statement = {0};

    FOR_EACH (const char *raw_line, &lines) {
        const char *line = text_trim(raw_line);

        if (text_after(line, "@include") || text_after(line, "#include")) {
            read_included(file, line, seen, out);
            continue;
        }
        /* Among the users, "#" and a number is a uid. */
        const char *comment = strchr(line, '#');
        while (comment && strspn(comment + 1, DIGITS) > 0)
            comment = strchr(comment + 1, '#');
        if (comment)
            line = text_slice(line, (size_t)(comment - line));
        list_add(&statement, line);
        if (text_ends(line, "\\"))
            continue;
        add_rule(file, list_join(&statement, " "), out);
        statement.count = 0;
    }
}

struct sudoers sudoers_read(void)
{
    struct sudoers sudoers = {0};
    struct map *seen = map_new();

    read_file("/etc/sudoers-rs", seen, &sudoers);
    read_file("/etc/sudoers", seen, &sudoers);
    return sudoers;
}

bool sudoers_rule_names(const struct sudoers_rule *rule, const char *user)
{
    FOR_EACH (const char *name, &rule->users)
        if (text_is_any_case(name, user))
            return true;
    return false;
}
