#include "host/accounts/old_rights.h"

#include <grp.h>
#include <stdio.h>

#include "host/accounts/sudoers.h"

static const char *find_in_sudoers(const char *name)
{
    const struct list rules = sudoers_read().rules;

    for (size_t i = 0; i < rules.count; i++)
        if (sudoers_rule_names(rules.at[i], name))
            return ((const struct sudoers_rule *)rules.at[i])->file;
    return NULL;
}

/* A directory's groups are not searched. Their members are not this host's old accounts. */
static const char *find_in_groups(const char *name, gid_t own_group)
{
    FILE *file = fopen("/etc/group", "re");
    const char *place = NULL;

    if (!file)
        return NULL;
    for (const struct group *group; !place && (group = fgetgrent(file));)
        for (char **member = group->gr_mem; *member; member++)
            if (group->gr_gid != own_group && text_is(*member, name))
                place = xformat("the group %s in /etc/group", group->gr_name);
    fclose(file);
    return place;
}

const char *old_rights_find(const char *name, gid_t own_group)
{
    const char *file = find_in_sudoers(name);

    return file ? file : find_in_groups(name, own_group);
}
