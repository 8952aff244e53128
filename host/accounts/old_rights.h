/* Rights that are given to a name, and that a new account of that name would inherit from someone who left. */
#ifndef HOST_ACCOUNTS_OLD_RIGHTS_H
#define HOST_ACCOUNTS_OLD_RIGHTS_H

#include <sys/types.h>

/* A file of sudoers, or a group in /etc/group other than `own_group`, that has this name. Or NULL. */
const char *old_rights_find(const char *name, gid_t own_group);

#endif
