/* Own accounts: whether an account is a person's own, and making a new account. */
#ifndef HOST_ACCOUNTS_ACCOUNT_STATUS_H
#define HOST_ACCOUNTS_ACCOUNT_STATUS_H

#include "host/accounts/owner.h"
#include "host/policy/policy.h"

/*
 * account_status.c: whether a person owns an account, can claim it, or can have it made. The decision asks first. The
 * task that records the owner asks again under its lock. account_status.c writes nothing.
 */

enum account_status {
    ACCOUNT_REFUSED, /* the error is `no-role` if the refusal is certain and the person may read it */
    ACCOUNT_THEIRS,
    ACCOUNT_TO_CLAIM, /* it exists, and has no record, or a released one with their username */
    ACCOUNT_TO_MAKE,  /* it is missing, or useradd has not finished it */
};

struct account_plan {
    const struct owner_record *old; /* or NULL */
    struct owner_record record;     /* to be written */

    /* The other arguments of useradd. */
    const char *home, *shell;
    gid_t gid;
};

/*
 * For an owner whose records have been found, and whose username fits `match`. The caller checks that an account which
 * exists is in memberOf. `out` is set for ACCOUNT_TO_CLAIM and ACCOUNT_TO_MAKE.
 */
enum account_status account_status(struct error *error, const struct config *config, const struct owner *owner,
                                   const char *name, struct account_plan *out);

/* useradd.c: making an account with the system's useradd, whole or not at all. */

/*
 * Makes the account and its owner's record. The caller holds owner_records_lock(), and has found ACCOUNT_TO_MAKE under
 * it. If the caller is killed, the work goes on, and keeps that lock until it is done.
 */
bool useradd_make(struct error *error, const struct account_plan *plan);

/* own_account.c: the facts that policy needs about a source's ownAccount, from passwd and the owners' records. */

/* Fails as `config` if a `sub` of this source does not stand for one username. `sub` is a token's, or NULL. */
bool own_account_check_source(struct error *error, const struct source *source, const char *sub);

/* Sets the identity's recorded_names, if a deny rule could name one of them. `account` is the login's account. */
bool own_account_find_names(struct error *error, const struct config *config, struct identity *identity,
                            const char *account);

/* The login, with the facts about its account. It looks in passwd only if the source has ownAccount. */
struct login own_account_look_up(const struct config *config, const struct identity *identity, const char *account,
                                 const char *service);

/*
 * Like own_account_look_up(), for another host. An account whose name matches is taken to exist and to be in memberOf.
 */
struct login own_account_assume(const struct config *config, const struct identity *identity, const char *account,
                                const char *service);

/* `primary` is the account's own gid. */
bool account_is_in_group(const char *account, gid_t primary, gid_t group);

/* Whether the account exists, and is in one of the groups with these names. */
bool account_is_in_any(const char *account, const struct list *groups);

/*
 * Whether the account may be someone's own: it exists, is not root, and is in some source's memberOf group. While the
 * NSS module is in use, this is also true of every name that the NSS module would answer for.
 */
bool own_account_has_owner(const struct config *config, const char *account);

#endif
