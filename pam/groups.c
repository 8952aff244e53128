#include "pam/groups.h"

#include <errno.h>
#include <grp.h>
#include <security/pam_ext.h>
#include <syslog.h>
#include <unistd.h>

#include "common/base/accounts.h"
#include "common/base/text.h"

static bool holds(const gid_t *groups, size_t count, gid_t group)
{
    for (size_t i = 0; i < count; i++)
        if (groups[i] == group)
            return true;
    return false;
}

bool groups_join(const pam_handle_t *pamh, struct job *job, const struct list *names)
{
    if (names->count == 0)
        return true;

    int before = getgroups(0, NULL);
    gid_t *groups = before < 0 ? NULL : job_alloc(job, ((size_t)before + names->count) * sizeof(*groups));
    if (!groups || getgroups(before, groups) != before)
        return false;

    size_t count = (size_t)before;
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->at[i];

        if (!account_find_group(job, name, &groups[count]))
            pam_syslog(pamh, LOG_WARNING, "the group \"%s\" in unixGroups does not exist on this host", name);
        else if (!holds(groups, count, groups[count]))
            count++;
    }
    if (job->starved)
        return false;
    if (count == (size_t)before || setgroups(count, groups) == 0)
        return true;
    pam_syslog(pamh, LOG_ERR, "cannot join unixGroups: %s", text_errno(job, errno));
    return false;
}
