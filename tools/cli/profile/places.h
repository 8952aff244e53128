/* Where the user's files are, by the XDG Base Directory Specification. */
#ifndef TOOLS_CLI_PROFILE_PLACES_H
#define TOOLS_CLI_PROFILE_PLACES_H

#include "common/base/error.h"

/* $HOME, or the home in passwd. */
const char *places_home(struct error *error);

/* Our directory under $VARIABLE. If that is unset or relative, under `fallback` in the home directory. */
const char *places_directory(struct error *error, const char *variable, const char *fallback);

/* Opens a directory by its absolute path, or returns -1. What is missing is made, with mode 0700. */
int places_open(struct error *error, const char *path);

#endif
