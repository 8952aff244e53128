/* The few fixed forms of CEL that a config can express. Nothing is evaluated, and any other expression is an error. */
#ifndef CLI_INIT_CEL_H
#define CLI_INIT_CEL_H

#include "cli/init/oidc.h"

/* Reads claims.NAME, for which `prefix` becomes NULL, or 'PREFIX' + claims.NAME. `path` is for the message. */
bool cel_mapping(struct error *error, const char *path, const struct node *expression, const char **claim,
                 const char **prefix);

/* Adds an expression of claimValidationRules to `oidc`. */
bool cel_claim_rule(struct error *error, const struct node *expression, struct oidc *oidc);

/* Accepts an expression of userValidationRules that refuses "system:" names, since every login refuses them. */
bool cel_user_rule(struct error *error, const struct node *expression);

#endif
