#include "pam/locate.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/nolibs/verifier_protocol.h"

#define INSTALLED LIBEXEC_DIR "/" VERIFIER_NAME

/* The stack does not name this program. So only root and the effective user may be able to change it. */
static bool is_safe(const char *real_path)
{
    char step[PATH_MAX];
    struct stat status;

    stpcpy(step, real_path);
    for (char *slash; (slash = strrchr(step, '/')); *slash = '\0') {
        if (lstat(step, &status) != 0 || (status.st_uid != 0 && status.st_uid != geteuid()))
            return false;
        if ((status.st_mode & (S_IWGRP | S_IWOTH)) && !(S_ISDIR(status.st_mode) && (status.st_mode & S_ISVTX)))
            return false;
    }
    return true;
}

/*
 * Tries the first `size` bytes of `start`, followed by `rest`. Someone else may have put a link there, which leads to
 * another of root's programs. So the file at its end must have the verifier's name too.
 */
static bool try_path(const char *start, size_t size, const char *rest, char out[PATH_MAX])
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%.*s%s", (int)size, start, rest);
    return !text_is(path, INSTALLED) && realpath(path, out) && text_ends(out, "/" VERIFIER_NAME) && is_safe(out);
}

/* A module that was installed in PREFIX/lib/security, and is now in OTHER/lib/security, looks in OTHER/libexec. */
static bool try_moved(char out[PATH_MAX])
{
    static const char module[] = PAM_DIR "/pam_k8s_oidc.so", verifier[] = INSTALLED;
    size_t prefix = 0;
    Dl_info loaded;

    for (size_t i = 0; module[i] && module[i] == verifier[i]; i++)
        if (module[i] == '/')
            prefix = i;
    if (!dladdr(module, &loaded) || *loaded.dli_fname != '/' || !text_ends(loaded.dli_fname, module + prefix))
        return false;
    return try_path(loaded.dli_fname, strlen(loaded.dli_fname) - strlen(module + prefix), verifier + prefix, out);
}

const char *locate_verifier(const char *helper, char room[PATH_MAX])
{
    if (helper && try_path(helper, (size_t)(strrchr(helper, '/') - helper), "/" VERIFIER_NAME, room))
        return room;
    if (text_is(helper, LIBEXEC_DIR "/" HELPER_NAME) || !try_moved(room))
        return INSTALLED;
    return room;
}
