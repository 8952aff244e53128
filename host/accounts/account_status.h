/*
 * What an account's name is to one person: it is theirs, they can claim it, it can be made for them, or something is in
 * the way. A decision asks, and the task that records the owner asks again under its lock. Nothing here writes.
 */
#ifndef HOST_ACCOUNTS_ACCOUNT_STATUS_H
#define HOST_ACCOUNTS_ACCOUNT_STATUS_H

#include "host/accounts/owner.h"
#include "host/policy/policy.h"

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

/* Making an account with the system's useradd, whole or not at all. */

/*
 * Makes the account and its owner's record. The caller holds owner_records_lock(), and has found ACCOUNT_TO_MAKE under
 * it. If the caller is killed, the work goes on, and keeps that lock until it is done.
 */
bool useradd_make(struct error *error, const struct account_plan *plan);

/* A source's ownAccount: what passwd and the owners' records say about whose own account a local account is. */

/* Fails as `config` if a `sub` of this source does not stand for one username. `sub` is a token's, or NULL. */
bool own_account_check_source(struct error *error, const struct source *source, const char *sub);

/* Sets the identity's recorded_names, if a deny rule could have one. `account` is the one that is asked for. */
bool own_account_find_names(struct error *error, const struct config *config, struct identity *identity,
                            const char *account);

/* The login, with the facts about its account. It looks in passwd only if the source has ownAccount. */
struct login own_account_look_up(const struct config *config, const struct identity *identity, const char *account,
                                 const char *service);

/* The same for a host that is not this one. If the name matches, the account is taken to exist and to be in memberOf.
 */
struct login own_account_assume(const struct config *config, const struct identity *identity, const char *account,
                                const char *service);

/* `primary` is the account's own gid. */
bool account_is_in_group(const char *account, gid_t primary, gid_t group);

/* Whether the account exists, and is in one of the groups with these names. */
bool account_is_in_any(const char *account, const struct list *groups);

/*
 * Whether it may be anyone's: some source has ownAccount, and the account exists, is not root and is in its group.
 * While the NSS module answers, so may every name that it would answer for.
 */
bool own_account_has_owner(const struct config *config, const char *account);

#endif
