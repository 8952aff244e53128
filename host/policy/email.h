/* Whether a token's `email` may be believed. Anyone can type someone else's address into a profile. */
#ifndef HOST_POLICY_EMAIL_H
#define HOST_POLICY_EMAIL_H

#include "common/util/json.h"
#include "host/config/config.h"

/* Whether this claim name reads `email`, and the issuer does not vouch for the address. */
bool email_is_unverified(const struct source *source, const json_t *claims, const char *name);

/* For such a token, fills in `expected`, `actual` and `fix`. */
void email_describe(const struct source *source, const json_t *claims, struct error *out);

#endif
