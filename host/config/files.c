/* Finds a config's drop-ins, and reads all its files once their writers have finished. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/nolibs/bounds.h"
#include "common/nolibs/clock.h"
#include "common/util/file.h"
#include "common/util/safe_path.h"
#include "common/util/text.h"
#include "common/util/yaml_schema.h"
#include "host/config/config.h"

enum {
    POLL_MS = 50,
    OPEN_QUIET_MS = 10 * 1000,   /* an open file that has not changed for this long counts as finished */
    UNKNOWN_QUIET_MS = 2 * 1000, /* the same, where the kernel does not say whether it is open */
};

/* The result of one attempt to read all the files. */
struct snapshot {
    bool is_copy;
    struct list files;
    size_t size;            /* of all of them */
    const char *unfinished; /* a file that is being written, or the directory if its entries changed meanwhile */
};

/* Finding the drop-ins */

const char *drop_ins_directory(const char *config_path)
{
    static const char *const endings[] = {".yaml", ".yml", ".json"};

    for (size_t i = 0; i < COUNT(endings); i++)
        if (text_ends(config_path, endings[i]))
            return xformat("%.*s.d", (int)(strlen(config_path) - strlen(endings[i])), config_path);
    return xformat("%s.d", config_path);
}

/* False too for a link that leads nowhere, or a directory that cannot be looked at: either may hide a ban. */
static bool drop_ins_are_absent(const char *directory)
{
    struct stat status;

    return lstat(directory, &status) != 0 && (errno == ENOENT || errno == ENAMETOOLONG);
}

/*
 * Fails if the config is a link, and its target has other drop-ins than the link has. Each link on the way counts,
 * since a link into a mounted ConfigMap leads to another link.
 */
static bool check_link_targets(struct error *error, const char *config_path)
{
    const char *here = drop_ins_directory(config_path);
    const struct list chain = file_link_chain(config_path);

    for (size_t i = 1; i < chain.count; i++) {
        const char *there = drop_ins_directory(chain.at[i]);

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

/* NULL after an error, or at the end. At the end, errno is 0. */
static const struct dirent *next_entry(DIR *listing)
{
    errno = 0;
    return readdir(listing);
}

/* Fills `out` with the paths, in name order. Fails for a file that may be meant as a drop-in, but is not *.yaml. */
static bool list_drop_ins(struct error *error, const char *directory, struct list *out)
{
    DIR *listing = opendir(directory);
    bool ok = true;

    if (!listing)
        return FAIL(error, REASON_CONFIG, "cannot open the directory of drop-ins, %s: %s", directory, strerror(errno));
    while (ok) {
        const struct dirent *entry = next_entry(listing);

        if (!entry)
            break;
        ok = take_entry(error, directory, entry->d_name, out);
    }
    if (ok && errno)
        ok = FAIL(error, REASON_CONFIG, "cannot list %s: %s", directory, strerror(errno));
    closedir(listing);
    list_sort(out);
    return ok;
}

/* Reading the files */

/* The kernel refuses a read lease while any process has the file open for writing. Only its owner and root may ask. */
static bool may_be_half_written(int fd, const struct stat *status)
{
    int64_t age_ms = llabs(clock_age_ms(status->st_mtim));

    if (age_ms >= OPEN_QUIET_MS)
        return false;
    /* A writer that comes during the lease sends its holder a signal. The default, SIGIO, would end us. */
    if (fcntl(fd, F_SETSIG, SIGURG) != 0 || fcntl(fd, F_SETLEASE, F_RDLCK) != 0)
        return errno == EAGAIN || age_ms < UNKNOWN_QUIET_MS;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return false;
}

static bool is_unchanged(const struct stat *before, const struct stat *now)
{
    return now->st_ino == before->st_ino && now->st_size == before->st_size &&
           now->st_mtim.tv_sec == before->st_mtim.tv_sec && now->st_mtim.tv_nsec == before->st_mtim.tv_nsec;
}

/* This comes after the read. So it notices a write during the read, even if the writer has exited since. */
static bool is_finished(int fd, const struct config_file *file)
{
    struct stat now;

    if (may_be_half_written(fd, &file->status))
        return false;
    if (fstat(fd, &now) != 0 || !is_unchanged(&file->status, &now))
        return false;
    return file->content.size == (size_t)file->status.st_size;
}

static bool read_file(struct error *error, const char *path, struct snapshot *snapshot)
{
    int fd = snapshot->is_copy ? file_open_any(error, path) : file_open_safe(error, path);
    struct config_file *file = XCOPY((struct config_file){.path = path});

    if (fd < 0)
        return false;
    fstat(fd, &file->status);

    bool ok = file_read_open(error, path, fd, MAX_YAML_BYTES, &file->content);
    if (ok && !snapshot->is_copy && !is_finished(fd, file))
        snapshot->unfinished = path;
    close(fd);
    if (!ok)
        return false;
    list_add(&snapshot->files, file);
    snapshot->size += file->content.size;
    if (snapshot->size > MAX_YAML_BYTES)
        return FAIL(error, REASON_CONFIG, "with %s, the config is larger than the limit of %d bytes", path,
                    MAX_YAML_BYTES);
    return true;
}

static bool read_drop_ins(struct error *error, const char *directory, struct snapshot *snapshot)
{
    struct list paths = {0};

    if (!snapshot->is_copy && safe_path_check_listing(error, directory) != PATH_SAFE)
        return false;
    if (!list_drop_ins(error, directory, &paths))
        return false;
    FOR_EACH (const char *path, &paths)
        if (!read_file(error, path, snapshot))
            return false;
    return true;
}

static void note_change(const char *path, const struct stat *before, struct snapshot *snapshot)
{
    struct stat now;

    if (stat(path, &now) != 0 || !is_unchanged(before, &now))
        snapshot->unfinished = path;
}

static bool read_all(struct error *error, const char *path, struct snapshot *snapshot)
{
    const char *directory = drop_ins_directory(path);
    struct stat status;

    if (!read_file(error, path, snapshot))
        return false;

    bool is_absent = drop_ins_are_absent(directory);
    bool exists = !is_absent && stat(directory, &status) == 0;
    bool ok = true;
    if (!is_absent)
        ok = read_drop_ins(error, directory, snapshot);
    if (ok)
        ok = check_link_targets(error, path);
    /* A ban that moves from one file to another while they are read could be seen in neither. */
    if (exists)
        note_change(directory, &status, snapshot);
    FOR_EACH (const struct config_file *file, &snapshot->files)
        note_change(file->path, &file->status, snapshot);
    return ok;
}

/* The `timeout` in files that may be unfinished, or else the default. */
static int64_t partial_timeout_ms(const struct list *files)
{
    static const struct field field = {.key = "timeout", .type = FIELD_DURATION};
    const struct node *value = NULL;
    int64_t seconds = 0;

    FOR_EACH (const struct config_file *file, files) {
        value = tree_get(tree_parse(IGNORE_ERROR, file->path, file->content), field.key);
        if (value)
            break;
    }
    if (value)
        schema_read_value(IGNORE_ERROR, &field, value, &seconds);
    if (seconds <= 0 || seconds > MAX_TIMEOUT_SECONDS)
        seconds = DEFAULT_TIMEOUT_SECONDS;
    return 1000 * seconds;
}

bool config_files_read(struct error *error, const char *path, wait_listener *listener, struct list *out)
{
    const int64_t started_ms = clock_steady_ms();
    const struct block *mark = arena_mark();

    for (;;) {
        struct snapshot snapshot = {0};
        struct error failure = {0};
        bool ok = read_all(&failure, path, &snapshot);

        if (!snapshot.unfinished) {
            *out = snapshot.files;
            if (!ok)
                *error = failure;
            return ok;
        }

        int64_t end_ms = started_ms + partial_timeout_ms(&snapshot.files);
        if (clock_steady_ms() >= end_ms) {
            error_set(error, REASON_UNAVAILABLE,
                      "%s has just changed and may still be open for writing, so it is not used yet",
                      snapshot.unfinished);
            return ADVISE(error, "write the new config to another file, and then rename that into place");
        }
        arena_release(mark); /* so that a long wait takes no more memory */
        if (listener)
            listener(end_ms);
        clock_sleep_ms(POLL_MS);
    }
}

bool config_files_have_room(struct error *error, const struct list *files, size_t size)
{
    FOR_EACH (const struct config_file *file, files)
        size += file->content.size;
    if (files->count <= MAX_DROP_INS && size <= MAX_YAML_BYTES)
        return true;
    error_set(error, REASON_CONFIG, "the config would be past the limit of %d drop-ins or %d bytes", MAX_DROP_INS,
              MAX_YAML_BYTES);
    return ADVISE(error, "join some drop-ins, or remove old ones");
}

const struct config_file *config_file_read_alone(const char *path)
{
    struct snapshot snapshot = {0};

    if (!read_file(IGNORE_ERROR, path, &snapshot) || snapshot.unfinished)
        return NULL;
    return snapshot.files.at[0];
}

bool config_files_read_copy(struct error *error, const char *path, struct list *out)
{
    struct snapshot snapshot = {.is_copy = true};
    bool ok = read_all(error, path, &snapshot);

    *out = snapshot.files;
    return ok;
}
