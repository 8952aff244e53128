/* Policy is a pure function of the config, an identity and facts that are passed in. Nothing here does I/O. */
#ifndef HOST_POLICY_POLICY_H
#define HOST_POLICY_POLICY_H

#include "common/oidc/token.h"
#include "common/util/error.h"
#include "common/util/json.h"
#include "host/config/config.h"

/* claims.c: applying claim rules. */

/* The order matters: a stronger result is a greater number. */
enum rule_result {
    RULE_FAILS,
    RULE_CANNOT_TELL, /* the claim is missing, of a type that the rule cannot compare, or an unverified email */
    RULE_HOLDS,
};

enum rule_result rule_evaluate(const struct source *source, const struct rule *rule, const json_t *claims);

/* The same, but it ignores ASCII case, and an email need not be verified. */
enum rule_result rule_evaluate_for_deny(const struct rule *rule, const json_t *claims);

/* The first of the rules that does not hold, or NULL. */
const struct rule *claims_failing_rule(const struct source *source, const struct list *rules, const json_t *claims);

/* For such a rule, fills in `expected` and `actual`, and `fix` if the value is a near miss. */
void claims_describe(const struct source *source, const struct rule *rule, const json_t *claims, struct error *out);

/* A source's requiredClaims. Fails as `claim`. */
bool claims_require(struct error *error, const struct source *source, const json_t *claims);

/*
 * Whether `name` is the claim `email`, and the issuer does not vouch for the address. Anyone can type someone else's
 * address into a profile.
 */
bool email_is_unverified(const struct source *source, const json_t *claims, const char *name);

/* For such a token, fills in `expected`, `actual` and `fix`. */
void email_describe(const struct source *source, const json_t *claims, struct error *out);

/* identity.c: from claims to a username and groups, by kube-apiserver's rules. */

/* The sign-in behind a bound token. All zeroes for any other token. */
struct sign_in {
    int64_t time;         /* seconds since 1970 */
    const char *token_id; /* of SIGN_IN; NULL if that was empty */
};

struct identity {
    const struct source *source;
    const json_t *claims;
    const char *username;
    struct list groups;
    const char *namespace, *name; /* of a ServiceAccount */
    struct sign_in sign_in;
    struct list recorded_names; /* the usernames in the record of the person's own account */
    const struct list *records; /* where those came from, so that they are searched for once; or NULL */
};

/* Checks the token's dates, purpose and requiredClaims. */
bool identity_check_token(struct error *error, struct trace *trace, const struct source *source,
                          const struct token *token, int64_t now);

/* identity_check_token(), and then identity_of_claims(). */
bool identity_of_token(struct error *error, struct trace *trace, const struct source *source, const struct token *token,
                       int64_t now, struct identity *out);

/* Maps the claims. A ServiceAccount gets the groups that Kubernetes gives every ServiceAccount. */
bool identity_of_claims(struct error *error, const struct source *source, const json_t *claims, struct identity *out);

/* Advice on lowercaseUsername, if the username differs from `wanted` only in case. Otherwise NULL. */
const char *identity_case_advice(const struct identity *identity, const char *wanted);

/* route.c: finding the source of a token, and the other checks that need no key and no server. */

/*
 * Parses a token, and finds the one source that its `iss` and `aud` fit. That source must allow the token's algorithm.
 * The token is shown to no other source. What was found before a failure stays set, for the audit line.
 */
bool route_token(struct error *error, struct trace *trace, const struct config *config, const char *text,
                 struct token *token, const struct source **source);

/* Only the source, by the token's `issuer` and `audiences`. */
const struct source *route_source(struct error *error, const struct config *config, const struct token *token);

enum client_kind {
    CLIENT_BEARER,  /* clientId, or a cluster's audiences */
    CLIENT_BROWSER, /* deviceFlow.clientId */
    CLIENT_BOUND,   /* boundClientId */
};

/* Which of its source's clients a token is for. If `aud` holds several, the last in enum client_kind counts. */
enum client_kind route_client(const struct source *source, const struct token *token);

/* Whether the token was made for logging in here: `azp`, and not a logout token. */
bool route_check_purpose(struct error *error, const struct source *source, const struct token *token);

/* match.c: ownAccount's `match`, from a username to the name of an account, and back. */

/* The part of the username under the `*` of the first pattern that fits. NULL if none fits, or if `own` is NULL. */
const char *match_account_of(const struct own_account *own, const char *username);

/* The username that the first pattern gives this account. */
const char *match_username_of(const struct own_account *own, const char *account);

/* The index of the first pattern that gives this username this account, or -1. */
int match_find(const struct own_account *own, const char *username, const char *account);

/* deny.c: applying the config's deny rules. */

/*
 * RULE_HOLDS if some rule holds, else RULE_CANNOT_TELL if some rule cannot tell. Both set the error to `denied`.
 * Only RULE_FAILS allows a login. Only RULE_HOLDS ends a session.
 */
enum rule_result deny_evaluate(struct error *error, const struct config *config, const struct identity *identity,
                               const char *token_id);

/* The same for a list of struct deny_rule. */
enum rule_result deny_evaluate_rules(struct error *error, const struct list *rules, const struct identity *identity,
                                     const char *token_id);

/* Whether any rule has `users`. Only then do an identity's recorded_names matter. */
bool deny_names_users(const struct config *config);

/* Whether the only condition is `users`, or the claim `sub`. Such a rule is about a person, whatever their token. */
bool deny_rule_locks_account(const struct deny_rule *rule);

/* For applying many deny rules to many sessions, without trying each rule on each session. */
struct deny_index {
    struct map *by_user, *by_group, *by_token; /* from a name in lower case to a list of the rules that have it */
    struct list others;
};

/* For a list of struct deny_rule. */
struct deny_index deny_index_make(const struct list *rules);

/* The only rules that can hold for this identity. A rule may be listed more than once. */
struct list deny_index_candidates(const struct deny_index *index, const struct identity *identity,
                                  const char *token_id);

/* Whether deny_evaluate_rules() would give RULE_HOLDS, and if so sets the same error. */
bool deny_index_holds(struct error *error, const struct deny_index *index, const struct identity *identity,
                      const char *token_id);

/* roles.c: from an identity to its roles, and from roles to a login. Facts from passwd or a cluster are passed in. */

/* What is being asked for. */
struct login {
    const char *account, *service;
    const char *own_account_error;     /* why the account is not the identity's own; NULL if it is */
    bool own_account_is_missing;       /* the account would be its own, but is not in passwd */
    bool own_account_is_unknown;       /* a look-up failed, so the account may be its own */
    const struct error *account_error; /* the name fits, but the account is another's, or cannot be made */
    const char *own_account_name;      /* which account is the identity's own, if this one is not; or NULL */
    const char *no_owner_cause;        /* why an account without an owner cannot get one now; or NULL */
    enum {
        OWNER_KEEP,
        OWNER_UPDATE, /* the identity's record has an old name */
        OWNER_CLAIM,  /* the account has no owner yet */
        OWNER_CREATE, /* the account has yet to be made */
    } owner_change;
    int64_t age_ms;    /* of the session that stands in for a token */
    bool uses_session; /* there is such a session, so only roles with useSession count */
};

/* A role that the identity holds if a cluster says so. */
struct pending_review {
    const struct role *role;
    const struct rbac *rbac;
};

/* One way in which the identity holds a role, or may hold it. */
struct role_grant {
    const struct role *role;
    const struct binding *binding; /* NULL for serviceAccountRoles and defaultRoles */
};

struct role_set {
    struct list names;       /* of the roles that are held */
    bool allows_login;       /* one of those roles allows the login */
    struct list unix_groups; /* of all the roles that allow the login */
    struct list grants;      /* of struct role_grant: also those that are pending */
    struct list pending;     /* of struct pending_review */
    struct list unanswered;  /* names of pending roles that would have mattered, had their cluster answered */
    const char *unanswered_cause;
    int64_t time; /* when the roles were collected */
    struct map *has_name, *has_unix_group;
    struct map *has_group; /* the identity's groups */
};

/* The roles from serviceAccountRoles, and from the bindings that have not expired at `now`. */
struct role_set roles_collect(const struct config *config, const struct identity *identity, const struct login *login,
                              int64_t now);

/* The longest maxSession among the grants whose role allows the login. 0 if such a role has no limit. */
int64_t roles_max_session(const struct list *grants, const struct login *login);

void roles_add(struct role_set *roles, const struct role *role, const struct login *login);

/* Whether a role that is held opens people's own accounts on the login's service. */
bool roles_open_own_account(const struct role_set *roles, const struct login *login);

/* Whether holding this role too would change the decision or the groups. */
bool roles_would_matter(const struct role_set *roles, const struct role *role, const struct login *login);

bool role_lists_service(const struct role *role, const char *service);

/* The first role that lists the account, for any service; or NULL. */
const struct role *role_that_lists_account(const struct config *config, const char *account);

/* Whether the role, if it is held, allows the login. */
bool role_allows(const struct role *role, const struct login *login);

/* The entry of serviceAccountRoles that wins for a ServiceAccount; NULL means defaultRoles. */
const struct account_roles *roles_entry_for(const struct identity *identity);

/* Also roles.c: the messages for a login that no role allows. These functions decide nothing. */

/* Sets the error. If the trace is enabled, it first adds why each role and each binding fell short. */
void refuse_no_role(struct error *error, struct trace *trace, const struct config *config,
                    const struct identity *identity, const struct login *login, const struct role_set *roles);

/* Whether the identity asks for its own account, and has or may have a role for that, but the account is missing. */
bool refusal_lacks_only_the_account(const struct login *login, const struct role_set *roles);

/* The login's account_error and own_account_name, if the identity has or may have such a role. Otherwise NULL. */
const struct error *refusal_account_error(const struct login *login, const struct role_set *roles);
const char *refusal_own_account(const struct login *login, const struct role_set *roles);

#endif
