/* An NSS source, "directory", that is down while /run/directory-down exists. It has one account, "remote". */
#include <errno.h>
#include <grp.h>
#include <nss.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

nss_getpwnam_r get_account __asm__("_nss_directory_getpwnam_r");
nss_getgrnam_r get_group __asm__("_nss_directory_getgrnam_r");

static enum nss_status not_found(int *code)
{
    *code = ENOENT;
    return access("/run/directory-down", F_OK) == 0 ? NSS_STATUS_UNAVAIL : NSS_STATUS_NOTFOUND;
}

enum nss_status get_account(const char *name, struct passwd *out, char *buffer, size_t size, int *code)
{
    enum nss_status status = not_found(code);

    (void)buffer;
    (void)size;
    if (status == NSS_STATUS_UNAVAIL || strcmp(name, "remote") != 0)
        return status;
    *out = (struct passwd){"remote", "*", 50000, 50000, "", "/", "/bin/sh"};
    return NSS_STATUS_SUCCESS;
}

enum nss_status get_group(const char *name, struct group *out, char *buffer, size_t size, int *code)
{
    (void)name;
    (void)out;
    (void)buffer;
    (void)size;
    return not_found(code);
}
