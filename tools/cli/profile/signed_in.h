/* The tokens that `login` has kept for a profile with an issuerUrl. */
#ifndef TOOLS_CLI_PROFILE_SIGNED_IN_H
#define TOOLS_CLI_PROFILE_SIGNED_IN_H

#include "tools/cli/profile/profile.h"

/* An id_token that is still fresh, renewed if need be. It never opens a browser, and never reads standard input. */
const char *signed_in_token(struct error *error, const struct profile *profile);

#endif
