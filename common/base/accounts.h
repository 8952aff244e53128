/* The local passwd and group databases. A failed lookup is the same as no entry, and records no message. */
#ifndef COMMON_BASE_ACCOUNTS_H
#define COMMON_BASE_ACCOUNTS_H

#include <pwd.h>
#include <sys/types.h>

#include "common/base/job.h"

/* Finds the account with this name or, if `name` is NULL, the effective user's. */
bool account_find(struct job *job, const char *name, struct passwd *out);

bool account_find_group(struct job *job, const char *name, gid_t *gid);

/* Whether this is the account's primary group or one of its others. */
bool account_in_group(struct job *job, const struct passwd *account, gid_t gid);

#endif
