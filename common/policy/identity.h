/* From claims to a username and groups, by kube-apiserver's rules. */
#ifndef COMMON_POLICY_IDENTITY_H
#define COMMON_POLICY_IDENTITY_H

#include "common/base/trace.h"
#include "common/config/config.h"
#include "common/token/token.h"

struct identity {
    const struct source *source;
    const json_t *claims;
    const char *username;
    struct list groups;
    const char *namespace, *name; /* of a ServiceAccount */
};

/*
 * Checks the token's dates, purpose and requiredClaims, and then maps its claims. A ServiceAccount gets the groups
 * that Kubernetes gives every ServiceAccount.
 */
bool identity_of_token(struct error *error, struct trace *trace, const struct source *source, const struct token *token,
                       int64_t now, struct identity *out);

/* Only the mapping. */
bool identity_of_claims(struct error *error, const struct source *source, const json_t *claims, struct identity *out);

/* What to do about lowercaseUsername, if only upper and lower case keep the username from being `wanted`; or NULL. */
const char *identity_case_advice(const struct identity *identity, const char *wanted);

#endif
