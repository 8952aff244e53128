/* A directory for tmux's socket for each identity on a shared account. store.h says why. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/nolibs/clock.h"
#include "common/util/digest.h"
#include "host/sessions/store.h"

#define TMUX_PARENT "/tmp/pam-k8s-oidc-tmux"

enum {
    NAME_DIGITS = 24,
    RANDOM_BYTES = 9,
    MAX_TRIES = 100,
    UNUSED_MS = 60 * 1000, /* a directory that is younger may be for a login that is opening just now */
};

static const char *name_of(struct error *error, const struct session *session)
{
    const json_t *claims = session_claims(IGNORE_ERROR, session);
    const char *issuer = json_text(claims, "iss"), *sub = json_filled_text(claims, "sub");
    const void *names[] = {issuer ? issuer : "", "", ""};

    if (sub)
        names[1] = sub;
    else
        names[2] = session->username;

    const char *digits = sha256_hex(error, bytes_pack(&(struct list){.at = names, .count = COUNT(names)}));

    if (!digits)
        return NULL;
    return xformat("%.*s", NAME_DIGITS, digits);
}

/* Returns -1 unless it is a directory that only root can change. */
static int open_parent(void)
{
    int parent = open(TMUX_PARENT, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (parent < 0)
        return -1;
    if (fstat(parent, &status) == 0 && status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH)))
        return parent;
    close(parent);
    return -1;
}

/* Any user may have taken the name first. What they put there is moved aside. */
static int make_parent(void)
{
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        if (mkdir(TMUX_PARENT, 0711) != 0 && errno != EEXIST)
            return -1;

        int parent = open_parent();
        if (parent >= 0)
            return parent;
        if (rename(TMUX_PARENT, xformat(TMUX_PARENT ".%s", base64url_random(RANDOM_BYTES))) != 0 && errno != ENOENT)
            return -1;
    }
    errno = EEXIST;
    return -1;
}

/* The mode is that of /tmp: tmux makes a private directory in it for each account, and for root after sudo. */
static bool make_or_touch(int parent, const char *name)
{
    if (mkdirat(parent, name, S_ISVTX | 0777) != 0 && errno != EEXIST)
        return false;
    return utimensat(parent, name, NULL, AT_SYMLINK_NOFOLLOW) == 0;
}

const char *tmux_directory_make(struct error *error, const struct session *session)
{
    const char *name = name_of(error, session);

    if (!name)
        return NULL;

    mode_t mask = umask(0);
    int parent = make_parent();
    bool is_made = parent >= 0 && make_or_touch(parent, name);
    if (!is_made)
        error_set(error, REASON_UNAVAILABLE, "cannot make a directory for tmux in " TMUX_PARENT ": %s",
                  strerror(errno));
    if (parent >= 0)
        close(parent);
    umask(mask);
    if (!is_made)
        return NULL;
    return xformat(TMUX_PARENT "/%s", name);
}

void tmux_directory_tidy(const struct list *live_sessions)
{
    int parent = open_parent();
    struct map *wanted = map_new();
    struct stat status;

    if (parent < 0)
        return;

    DIR *listing = fdopendir(parent);
    if (!listing) {
        close(parent);
        return;
    }
    FOR_EACH (const struct session *session, live_sessions) {
        if (!session->shares_account)
            continue;

        const char *name = name_of(IGNORE_ERROR, session);
        if (name)
            map_put(wanted, name, name);
    }
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (*entry->d_name == '.' || map_get(wanted, entry->d_name))
            continue;
        if (fstatat(parent, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            clock_age_ms(status.st_mtim) > UNUSED_MS)
            unlinkat(parent, entry->d_name, AT_REMOVEDIR); /* which fails unless it is empty */
    }
    closedir(listing);
}
