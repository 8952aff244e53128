/* A source's ownAccount: what passwd and the owners' records say about whose own account a local account is. */
#ifndef HOST_ACCOUNTS_OWN_ACCOUNT_H
#define HOST_ACCOUNTS_OWN_ACCOUNT_H

#include "host/policy/roles.h"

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
