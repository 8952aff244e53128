/* From claims to a username and groups, by kube-apiserver's rules. */
#ifndef HOST_POLICY_IDENTITY_H
#define HOST_POLICY_IDENTITY_H

#include "common/oidc/token.h"
#include "common/util/trace.h"
#include "host/config/config.h"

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

/* That, and then identity_of_claims(). */
bool identity_of_token(struct error *error, struct trace *trace, const struct source *source, const struct token *token,
                       int64_t now, struct identity *out);

/* Maps the claims. A ServiceAccount gets the groups that Kubernetes gives every ServiceAccount. */
bool identity_of_claims(struct error *error, const struct source *source, const json_t *claims, struct identity *out);

/* What to do about lowercaseUsername, if only upper and lower case keep the username from being `wanted`; or NULL. */
const char *identity_case_advice(const struct identity *identity, const char *wanted);

#endif
