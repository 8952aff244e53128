/*
 * What an account's name is to one person: it is theirs, they can claim it, it can be made for them, or something is in
 * the way. A decision asks, and the task that records the owner asks again under its lock. Nothing here writes.
 */
#ifndef HOST_ACCOUNTS_ACCOUNT_STATUS_H
#define HOST_ACCOUNTS_ACCOUNT_STATUS_H

#include "host/accounts/owner.h"

enum account_status {
    ACCOUNT_REFUSED, /* with an error: `no-role` if that is certain, and fit for the person's eyes */
    ACCOUNT_THEIRS,
    ACCOUNT_TO_CLAIM, /* it exists, and has no record, or a released one with their username */
    ACCOUNT_TO_MAKE,  /* it is missing, or useradd has not finished it */
};

struct account_plan {
    const struct owner_record *old; /* or NULL */
    struct owner_record record;     /* to be written */

    /* What useradd is told besides. */
    const char *home, *shell;
    gid_t gid;
};

/*
 * For an owner whose records have been found, and whose username fits `match`. The caller checks that an account which
 * exists is in memberOf. `out` is set for the last two results.
 */
enum account_status account_status(struct error *error, const struct config *config, const struct owner *owner,
                                   const char *name, struct account_plan *out);

#endif
