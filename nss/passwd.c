/*
 * libnss_k8s_oidc.so.2: gives sshd a provisional passwd entry for an account that a first login could make. Without an
 * entry, sshd does not let PAM see the token. glibc loads this into every program, and it answers none of the others.
 */
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/nolibs/frame.h"
#include "common/nolibs/nsswitch_line.h"
#include "common/nolibs/provisional.h"

#define EXPORT __attribute__((visibility("default")))

/* glibc looks for names of this form. */
EXPORT nss_getpwnam_r get_by_name __asm__("_nss_" NSS_SERVICE "_getpwnam_r");
EXPORT struct sshd_entry sshd_entry __asm__(SSHD_ENTRY_SYMBOL);

/* Any user can give a setuid program another name, with a link. */
static bool is_roots_sshd(void)
{
    char name[16] = "";

    if (getuid() != 0 || geteuid() != 0 || getauxval(AT_SECURE))
        return false;
    prctl(PR_GET_NAME, name);
    return text_is(name, "sshd") || text_is(name, "sshd-session"); /* the second from OpenSSH 9.8 */
}

/* The caller frees `data`, which is NULL unless the file is root's alone. */
static struct bytes read_file(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    char *content = NULL;
    ssize_t size = 0;

    if (fd < 0)
        return bytes_of(NULL);
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == 0 &&
        !(status.st_mode & (S_IWGRP | S_IWOTH)) && status.st_size <= MAX_FRAME_BYTES)
        content = calloc(1, (size_t)status.st_size + 1);
    if (content)
        size = read(fd, content, (size_t)status.st_size);
    close(fd);
    return (struct bytes){.data = content, .size = size > 0 ? (size_t)size : 0};
}

/* An entry of ours would hide the real account in any later source, as in a directory whose client was added since. */
static bool is_last_source(void)
{
    const struct bytes text = read_file(NSSWITCH_PATH);
    bool is_last = text.data && nsswitch_line_ends_with(text.data, NSS_SERVICE);

    free((void *)text.data);
    return is_last;
}

static int is_pam_module(struct dl_phdr_info *object, size_t size, void *context)
{
    const char *slash = strrchr(object->dlpi_name, '/');

    (void)size;
    (void)context;
    return slash && text_after(slash, "/pam_");
}

/*
 * No one password field keeps an ssh key out. With "UsePAM no", sshd refuses only a locked account: "!". With PAM it
 * ignores the field, and pam_unix refuses only an account whose shadow entry is missing: "x". sshd looks the account
 * up before it starts PAM, so each gets the one that it refuses.
 */
static enum nss_status answer(const struct account_template *template, const char *name, struct passwd *out,
                              char *buffer, size_t size)
{
    bool pam_has_started = dl_iterate_phdr(is_pam_module, NULL);
    int needed = snprintf(buffer, size, "%s:%s::%s/%s:%s", name, pam_has_started ? "x" : "!", template->home_base, name,
                          template->shell);

    if (needed < 0 || (size_t)needed >= size)
        return NSS_STATUS_TRYAGAIN;
    out->pw_name = strsep(&buffer, ":");
    out->pw_passwd = strsep(&buffer, ":");
    out->pw_gecos = strsep(&buffer, ":");
    out->pw_dir = strsep(&buffer, ":");
    out->pw_shell = buffer;
    out->pw_uid = provisional_uid(template, name);
    out->pw_gid = template->gid;
    if (pam_has_started)
        return NSS_STATUS_SUCCESS;

    snprintf(sshd_entry.name, sizeof(sshd_entry.name), "%s", out->pw_name);
    snprintf(sshd_entry.home, sizeof(sshd_entry.home), "%s", out->pw_dir);
    snprintf(sshd_entry.shell, sizeof(sshd_entry.shell), "%s", out->pw_shell);
    sshd_entry.uid = out->pw_uid;
    sshd_entry.gid = out->pw_gid;
    return NSS_STATUS_SUCCESS;
}

enum nss_status get_by_name(const char *name, struct passwd *out, char *buffer, size_t size, int *code)
{
    int saved_errno = errno;
    const struct bytes content = is_roots_sshd() && is_last_source() ? read_file(TEMPLATE_PATH) : bytes_of(NULL);
    enum nss_status status = NSS_STATUS_NOTFOUND;
    struct account_template template;

    if (content.data && provisional_decode(content, &template) && !provisional_name_error(name, template.listed))
        status = answer(&template, name, out, buffer, size);
    free((void *)content.data);
    errno = saved_errno;
    if (status == NSS_STATUS_TRYAGAIN)
        *code = ERANGE; /* glibc comes back with a larger buffer */
    return status;
}
