/* Where the user's files are, by the XDG Base Directory Specification. */
#ifndef CLI_TOKENS_XDG_H
#define CLI_TOKENS_XDG_H

#include "common/util/error.h"

/* $HOME, or the home in passwd. */
const char *places_home(struct error *error);

/* Our directories under $XDG_CONFIG_HOME and $XDG_STATE_HOME, or under the defaults of those. */
const char *places_config(struct error *error);
const char *places_state(struct error *error);

/* Opens a directory by its absolute path, or returns -1. What is missing is made, with mode 0700. */
int places_open(struct error *error, const char *path);

#endif
