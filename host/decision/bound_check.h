/*
 * The rules for a bound token, which doc/security.md lists. Every token here has verified already.
 *
 * Each check fails as `binding`. The token's holder is told the error's detail and fix, but not its expected and actual
 * values.
 */
#ifndef HOST_DECISION_BOUND_CHECK_H
#define HOST_DECISION_BOUND_CHECK_H

#include "common/oidc/bound.h"
#include "host/config/config.h"

#define SIGN_IN_AGAIN "sign in again with: pam-k8s-oidc login"

/*
 * A token for the bound client must be bound, and any other token must be bare. A bound token comes with SIGN_IN if,
 * and only if, its own nonce holds no key.
 */
bool bound_check_form(struct error *error, const struct source *source, const struct sent_token *sent,
                      const struct token *token);

/* Whether SIGN_IN is from the same client, person and sign-in as TOKEN. */
bool bound_check_sign_in(struct error *error, const struct source *source, const struct token *token,
                         const struct token *sign_in);

/* Sets the error for a SIGN_IN that did not pass, and returns false. */
bool bound_refuse_sign_in(struct error *error, const char *cause);

/* What a bound token has proved. Members are set as far as the checks got. */
struct proof {
    const char *audience; /* that its holder signed, which need not be this host's */
    int64_t sign_in_time; /* seconds since 1970, and never 0 */
};

/* Checks the nonce of `with_nonce`, the signature, the audience and the sign-in's time. */
bool bound_check_proof(struct error *error, const struct source *source, const struct sent_token *sent,
                       const struct token *with_nonce, const struct list *addresses, struct proof *out);

#endif
