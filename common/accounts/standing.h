/*
 * How an account's name stands for one person: it is theirs, it can be made for them, or something is in the way.
 * A decision asks, and the task that makes the account asks again under its lock. Nothing here writes.
 */
#ifndef COMMON_ACCOUNTS_STANDING_H
#define COMMON_ACCOUNTS_STANDING_H

#include "common/accounts/tie.h"
#include "common/config/config.h"

/* Someone who asks for an account. `sub` is NULL if their token has none. */
struct applicant {
    const struct source *source;
    const char *issuer, *sub;
};

/* All that useradd is told. */
struct new_account {
    const char *name, *home, *shell;
    gid_t gid;
    struct tie tie;
};

enum standing {
    STANDING_REFUSED, /* with an error: `no-role` if that is certain, and fit for the applicant's eyes */
    STANDING_HAND_MADE,
    STANDING_THEIRS,
    STANDING_TO_MAKE, /* it is missing, or useradd has not finished it */
};

/* For an account that is in passwd with this uid. */
enum standing standing_of_existing(struct error *error, const struct applicant *applicant, const char *name, uid_t uid);

/* For any name, if the applicant's source has `create`. `out` is set for STANDING_TO_MAKE. */
enum standing standing_of_name(struct error *error, const struct config *config, const struct applicant *applicant,
                               const char *name, struct new_account *out);

#endif
