/* What still counts while a config does not load. A stray file or a typo must not keep a banned person logged in. */
#include <dirent.h>

#include "host/config/drop_ins.h"
#include "host/config/merge.h"
#include "host/config/schema.h"

/* Checks within each entry apply. Those across entries do not, since a name may be defined in another file. */
static void add_rules(const char *path, bool is_drop_in, struct list *rules)
{
    const struct config_file version = {.path = path, .content = bytes_of("version: 1")};
    const struct config_file *file = config_file_read_alone(path);
    struct list files = {0};

    if (!file)
        return;
    if (is_drop_in)
        list_add(&files, &version);
    list_add(&files, file);

    const struct node *root = merge_files(IGNORE_ERROR, &files);
    const struct config *alone = root ? schema_read(IGNORE_ERROR, &config_schema, root) : NULL;
    if (alone)
        list_extend(rules, &alone->deny);
}

struct list config_salvage_deny_rules(const char *path)
{
    const char *directory = drop_ins_directory(path);
    DIR *listing = opendir(directory);
    struct list rules = {0}, paths = {0};

    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (*entry->d_name != '.' && text_ends(entry->d_name, ".yaml"))
            list_add(&paths, xformat("%s/%s", directory, entry->d_name));
    if (listing)
        closedir(listing);
    list_sort(&paths);

    add_rules(path, false, &rules);
    for (size_t i = 0; i < paths.count; i++)
        add_rules(paths.at[i], true, &rules);
    return rules;
}
