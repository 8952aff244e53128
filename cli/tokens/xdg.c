#include "cli/tokens/xdg.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/util/text.h"

const char *places_home(struct error *error)
{
    const char *home = getenv("HOME");

    if (home && *home == '/')
        return home;

    const struct passwd *account = getpwuid(geteuid());
    if (account && *account->pw_dir == '/')
        return xformat("%s", account->pw_dir);
    error_set(error, REASON_CONFIG, "cannot find your home directory; set HOME");
    return NULL;
}

static const char *find_directory(struct error *error, const char *variable, const char *fallback)
{
    const char *base = getenv(variable);

    if (base && *base == '/')
        return xformat("%s/pam-k8s-oidc", base);

    const char *home = places_home(error);
    return home ? xformat("%s/%s/pam-k8s-oidc", home, fallback) : NULL;
}

const char *places_config(struct error *error)
{
    return find_directory(error, "XDG_CONFIG_HOME", ".config");
}

const char *places_state(struct error *error)
{
    return find_directory(error, "XDG_STATE_HOME", ".local/state");
}

int places_open(struct error *error, const char *path)
{
    const struct list names = text_split(path, "/");
    const char *step = "";
    mode_t mask = umask(077);
    int code = 0;

    for (size_t i = 0; i < names.count && !code; i++) {
        step = xformat("%s/%s", step, (const char *)names.at[i]);
        if (access(step, F_OK) != 0 && mkdir(step, 0700) != 0 && errno != EEXIST)
            code = errno;
    }
    umask(mask);

    int fd = code ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        error_set(error, REASON_CONFIG, "cannot open the directory %s: %s", path, strerror(code ? code : errno));
    return fd;
}
