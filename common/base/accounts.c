#include "common/base/accounts.h"

#include <errno.h>
#include <grp.h>
#include <unistd.h>

/* The C library cannot say how much room an entry needs, and a directory's groups can be large. */
enum {
    FIRST_ROOM = 1024,
    LAST_ROOM = 16 * 1024 * 1024
};

bool account_find(struct job *job, const char *name, struct passwd *out)
{
    struct passwd *found = NULL;
    int error = ERANGE;
    char *room;

    for (size_t size = FIRST_ROOM; error == ERANGE && size <= LAST_ROOM && (room = job_alloc(job, size)); size *= 4)
        error = name ? getpwnam_r(name, out, room, size, &found) : getpwuid_r(geteuid(), out, room, size, &found);
    if (error == ENOMEM)
        job_starve(job);
    return found != NULL;
}

bool account_find_group(struct job *job, const char *name, gid_t *gid)
{
    struct group group, *found = NULL;
    int error = ERANGE;
    char *room;

    for (size_t size = FIRST_ROOM; error == ERANGE && size <= LAST_ROOM && (room = job_alloc(job, size)); size *= 4)
        error = getgrnam_r(name, &group, room, size, &found);
    if (error == ENOMEM)
        job_starve(job);
    if (found)
        *gid = found->gr_gid;
    return found != NULL;
}

bool account_in_group(struct job *job, const struct passwd *account, gid_t gid)
{
    int count = 0;

    getgrouplist(account->pw_name, account->pw_gid, &(gid_t){0}, &count); /* only counts */

    gid_t *groups = count > 0 ? job_alloc(job, (size_t)count * sizeof(*groups)) : NULL;
    if (!groups || getgrouplist(account->pw_name, account->pw_gid, groups, &count) < 0)
        return false;
    for (int i = 0; i < count; i++)
        if (groups[i] == gid)
            return true;
    return false;
}
