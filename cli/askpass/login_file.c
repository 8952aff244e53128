#include "cli/askpass/login_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/tokens/xdg.h"
#include "common/nolibs/bounds.h"
#include "common/nolibs/clock.h"
#include "common/util/file.h"
#include "common/util/text.h"

#define SWEPT ".swept" /* its time is that of the latest sweep */

#ifdef __linux__
#define SHARED_MEMORY "/dev/shm"
#else
#define SHARED_MEMORY "/tmp"
#endif

enum {
    SWEEP_MS = 5 * 1000,
    LONGEST_LOGIN_MS = 5 * 60 * 1000, /* by its age, because the process may be in a container or on another machine */
};

/* Where a login may be noted, best first. The last one is for a home that is full or read-only. */
static struct list directories(void)
{
    const char *runtime = getenv("XDG_RUNTIME_DIR"), *state = places_state(IGNORE_ERROR);
    struct list paths = {0};
    struct stat status;

    /* The runtime directory goes at logout, and a detached process may still have the variable. */
    if (runtime && *runtime == '/' && stat(runtime, &status) == 0 && status.st_uid == geteuid())
        list_add(&paths, xformat("%s/pam-k8s-oidc/logins", runtime));
    else if (state)
        list_add(&paths, xformat("%s/logins", state));
    list_add(&paths, xformat(SHARED_MEMORY "/pam-k8s-oidc-%u", (unsigned)geteuid()));
    return paths;
}

/* It follows no link: another user could make one in /dev/shm, and sweep() would empty its target. */
static int open_directory(struct error *error, const char *path)
{
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (directory < 0) {
        error_set(error, REASON_CONFIG, "cannot open the directory %s: %s", path, strerror(errno));
        return -1;
    }
    if (fstat(directory, &status) == 0 && status.st_uid == geteuid() && !(status.st_mode & (S_IRWXG | S_IRWXO)))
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

static bool find_in(const char *path, const char *key, struct login *out)
{
    int directory = open_directory(IGNORE_ERROR, path);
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

bool login_file_find(const char *key, struct login *out)
{
    const struct list paths = directories();

    for (size_t i = 0; i < paths.count; i++)
        if (find_in(paths.at[i], key, out))
            return true;
    return false;
}

/* In place, since one ssh shows one prompt at a time. */
static bool save_in(struct error *error, const char *path, const char *key, const struct login *login)
{
    int made = places_open(error, path);

    if (made < 0)
        return false;
    close(made);

    int directory = open_directory(error, path);
    if (directory < 0)
        return false;

    int fd = openat(directory, name_of(key), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool saved = fd >= 0 && fchmod(fd, 0600) == 0 && bytes_write(fd, login_encode(login));
    /* NFS reports a full disk only at the close. */
    if (fd >= 0 && close(fd) != 0)
        saved = false;
    if (!saved) {
        error_set(error, REASON_UNAVAILABLE, "cannot note the login in %s: %s", path, strerror(errno));
        unlinkat(directory, name_of(key), 0);
    }
    close(directory);
    return saved;
}

bool login_file_save(struct error *error, const char *key, const struct login *login)
{
    const struct list paths = directories();
    struct error failure = {0};

    for (size_t i = 0; i < paths.count; i++)
        if (save_in(i == 0 ? &failure : IGNORE_ERROR, paths.at[i], key, login))
            return true;
    *error = failure;
    return false;
}
