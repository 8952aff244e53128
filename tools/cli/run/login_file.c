#include "tools/cli/run/login_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/core/bounds.h"
#include "common/core/clock.h"
#include "tools/cli/profile/places.h"

#define SWEPT ".swept" /* its time is that of the latest sweep */

enum {
    SWEEP_MS = 5 * 1000,
    LONGEST_LOGIN_MS = 5 * 60 * 1000, /* by its age, because the process may be in a container or on another machine */
};

/* The runtime directory goes at logout, and a detached process may still have the variable. */
static const char *find_directory(struct error *error)
{
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    struct stat status;
    bool has_runtime = runtime && *runtime == '/' && stat(runtime, &status) == 0 && status.st_uid == geteuid();

    const char *ours = places_directory(error, has_runtime ? "XDG_RUNTIME_DIR" : "XDG_STATE_HOME", ".local/state");
    return ours ? xformat("%s/logins", ours) : NULL;
}

static int open_directory(struct error *error, bool create)
{
    const char *path = find_directory(error);
    struct stat status;

    if (!path || (!create && access(path, F_OK) != 0))
        return -1;

    int directory = places_open(error, path);
    if (directory < 0 ||
        (fstat(directory, &status) == 0 && status.st_uid == geteuid() && !(status.st_mode & (S_IRWXG | S_IRWXO))))
        return directory;
    close(directory);
    error_set(error, REASON_CONFIG, "others could read or write %s; remove it", path);
    return -1;
}

/* A host's name may hold anything. */
static const char *name_of(const char *key)
{
    return text_form_encode(key);
}

static bool is_younger(int directory, const char *name, int64_t age_ms)
{
    struct stat status;

    return fstatat(directory, name, &status, 0) == 0 && llabs(clock_wall_ms() - status.st_mtime * 1000) < age_ms;
}

/* Not at each login, or the cost of many at once would grow with their square. */
static void sweep(int directory)
{
    if (is_younger(directory, SWEPT, SWEEP_MS))
        return;
    close(openat(directory, SWEPT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));

    DIR *listing = file_list(directory, ".");
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (*entry->d_name != '.' && !is_younger(directory, entry->d_name, LONGEST_LOGIN_MS))
            unlinkat(directory, entry->d_name, 0);
    closedir(listing);
}

bool login_file_find(const char *key, struct login *out)
{
    int directory = open_directory(IGNORE_ERROR, false);
    struct bytes bytes;

    if (directory < 0)
        return false;
    sweep(directory);

    int fd = openat(directory, name_of(key), O_RDONLY | O_CLOEXEC);
    bool found = fd >= 0 && bytes_read(fd, MAX_FILE_BYTES, &bytes) && login_decode(bytes, out);
    if (fd >= 0)
        close(fd);
    close(directory);
    return found;
}

/* In place, since one ssh shows one prompt at a time. */
bool login_file_save(struct error *error, const char *key, const struct login *login)
{
    int directory = open_directory(error, true);

    if (directory < 0)
        return false;

    int fd = openat(directory, name_of(key), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool saved = fd >= 0 && fchmod(fd, 0600) == 0 && bytes_write(fd, login_encode(login));
    if (!saved)
        error_set(error, REASON_UNAVAILABLE, "cannot note the login in a file: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
    close(directory);
    return saved;
}
