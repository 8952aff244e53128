#include "host/config/drop_ins.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/nolibs/bounds.h"
#include "common/util/file.h"
#include "common/util/text.h"

enum {
    MAX_LINKS = 40 /* the kernel follows no more */
};

const char *drop_ins_directory(const char *config_path)
{
    static const char *const endings[] = {".yaml", ".yml", ".json"};

    for (size_t i = 0; i < COUNT(endings); i++)
        if (text_ends(config_path, endings[i]))
            return xformat("%.*s.d", (int)(strlen(config_path) - strlen(endings[i])), config_path);
    return xformat("%s.d", config_path);
}

bool drop_ins_are_absent(const char *directory)
{
    struct stat status;

    return lstat(directory, &status) != 0 && (errno == ENOENT || errno == ENAMETOOLONG);
}

/* Each link on the way counts: one into a mounted ConfigMap leads to another. */
bool drop_ins_check_link(struct error *error, const char *config_path)
{
    const char *here = drop_ins_directory(config_path), *path = config_path;
    char target[PATH_MAX];
    ssize_t size;

    for (int hops = 0; hops < MAX_LINKS && (size = readlink(path, target, sizeof(target))) > 0; hops++) {
        path = file_beside(path, text_slice(target, (size_t)size));

        const char *there = drop_ins_directory(path);
        if (drop_ins_are_absent(there) || file_is_same(here, there))
            continue;
        error_set(error, REASON_CONFIG, "%s is a link, and a deny rule in %s would be skipped", config_path, there);
        return ADVISE(error, "make %s a link to that directory", here);
    }
    return true;
}

/* vim, sed -i and rpm make these for a moment while they write: "4913", "sedAb12Cd" and "NAME;5f3a0b1c". */
static bool is_scratch_file(const char *name)
{
    const char *sed = text_after(name, "sed"), *rpm = strchr(name, ';');

    if (sed && strlen(sed) == 6 && !strpbrk(sed, ".-_"))
        return !text_only(sed, "abcdefghijklmnopqrstuvwxyz");
    return text_is(name, "4913") || (rpm && strlen(rpm + 1) == 8 && text_only(rpm + 1, DIGITS "abcdef"));
}

static bool is_leftover(const char *name)
{
    static const char *const patterns[] = {
        "*~",       "#*#",      "*.swp",   "*.swo",    "*.bak",     "*.tmp",     "*.orig",    "*.rej",    "*.save",
        "*.save.1", "*.dpkg-*", "*.ucf-*", "*.rpmnew", "*.rpmsave", "*.rpmorig", "*.apk-new", "*.pacnew", "*.pacsave",
    };

    if (text_ends(name, ".yml") || text_ends(name, ".json"))
        return false;
    for (size_t i = 0; i < COUNT(patterns); i++)
        if (text_glob(patterns[i], name))
            return true;
    return is_scratch_file(name);
}

static bool take_entry(struct error *error, const char *directory, const char *name, struct list *out)
{
    if (*name == '.')
        return true;
    if (!text_ends(name, ".yaml")) {
        if (is_leftover(name))
            return true;
        error_set(error, REASON_CONFIG, "%s/%s is not a .yaml file, so a deny rule in it would be skipped", directory,
                  name);
        return ADVISE(error, "rename it to end in .yaml, or move it out of this directory");
    }
    if (out->count == MAX_DROP_INS)
        return FAIL(error, REASON_CONFIG, "%s has more than the limit of %d drop-ins; join some", directory,
                    MAX_DROP_INS);
    list_add(out, xformat("%s/%s", directory, name));
    return true;
}

/* NULL at the end too, with errno at 0. */
static const struct dirent *next_entry(DIR *listing)
{
    errno = 0;
    return readdir(listing);
}

bool drop_ins_list(struct error *error, const char *directory, struct list *out)
{
    DIR *listing = opendir(directory);
    bool ok = true;

    if (!listing)
        return FAIL(error, REASON_CONFIG, "cannot open the directory of drop-ins, %s: %s", directory, strerror(errno));
    for (const struct dirent *entry; ok && (entry = next_entry(listing));)
        ok = take_entry(error, directory, entry->d_name, out);
    if (ok && errno)
        ok = FAIL(error, REASON_CONFIG, "cannot list %s: %s", directory, strerror(errno));
    closedir(listing);
    list_sort(out);
    return ok;
}
