/*
 * libnss_k8s_oidc.so.2: gives sshd a provisional passwd entry for an account that a first login could make. Without an
 * entry, sshd does not let PAM see the token. glibc loads this into every program, but it answers only sshd.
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

/* The name alone proves nothing: with a link, any user can run a setuid program under the name "sshd". */
static bool is_roots_sshd(void)
{
    char name[16] = "";

    if (getuid() != 0 || geteuid() != 0 || getauxval(AT_SECURE))
        return false;
    prctl(PR_GET_NAME, name);
    return text_is(name, "sshd") || text_is(name, "sshd-session"); /* the second from OpenSSH 9.8 */
}

static bool is_trusted_file(const struct stat *status)
{
    return S_ISREG(status->st_mode) && status->st_uid == 0 && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

/* The caller frees `data`. It is NULL unless root owns the file, and nobody else can write to it. */
static struct bytes read_file(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    char *content = NULL;
    ssize_t size = 0;

    if (fd < 0)
        return bytes_of(NULL);
    if (fstat(fd, &status) == 0 && is_trusted_file(&status) && status.st_size <= MAX_FRAME_BYTES)
        content = calloc(1, (size_t)status.st_size + 1);
    if (content)
        size = read(fd, content, (size_t)status.st_size);
    close(fd);
    if (size < 0)
        size = 0;
    return (struct bytes){.data = content, .size = (size_t)size};
}

/* A provisional entry would hide a real account in any later source of nsswitch.conf, such as LDAP. */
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
 * No single value of pw_passwd blocks key logins both with and without PAM. With "UsePAM no", sshd refuses only a
 * locked account: "!". With PAM, sshd ignores the field, and pam_unix refuses only an account whose shadow entry is
 * missing: "x". sshd looks the account up before it starts PAM. So sshd gets "!", and pam_unix gets "x".
 */
static enum nss_status answer(const struct account_template *template, const char *name, struct passwd *out,
                              char *buffer, size_t size)
{
    bool pam_has_started = dl_iterate_phdr(is_pam_module, NULL);
    const char *password = pam_has_started ? "x" : "!";
    int needed = snprintf(buffer, size, "%s:%s::%s/%s:%s", name, password, template->home_base, name, template->shell);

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

    /* sshd keeps this entry. The PAM module compares it with passwd later: see new_account_guard(). */
    snprintf(sshd_entry.name, sizeof(sshd_entry.name), "%s", out->pw_name);
    snprintf(sshd_entry.home, sizeof(sshd_entry.home), "%s", out->pw_dir);
    snprintf(sshd_entry.shell, sizeof(sshd_entry.shell), "%s", out->pw_shell);
    sshd_entry.uid = out->pw_uid;
    sshd_entry.gid = out->pw_gid;
    return NSS_STATUS_SUCCESS;
}

static enum nss_status look_up(const char *name, struct passwd *out, char *buffer, size_t size)
{
    enum nss_status status = NSS_STATUS_NOTFOUND;
    struct account_template template;

    if (!is_roots_sshd() || !is_last_source())
        return NSS_STATUS_NOTFOUND;

    const struct bytes content = read_file(TEMPLATE_PATH);
    if (content.data && provisional_decode(content, &template) && !provisional_name_error(name, template.listed))
        status = answer(&template, name, out, buffer, size);
    free((void *)content.data);
    return status;
}

enum nss_status get_by_name(const char *name, struct passwd *out, char *buffer, size_t size, int *code)
{
    int saved_errno = errno;
    enum nss_status status = look_up(name, out, buffer, size);

    errno = saved_errno;
    if (status == NSS_STATUS_TRYAGAIN)
        *code = ERANGE; /* glibc comes back with a larger buffer */
    return status;
}
