/* Keeps secrets out of messages. People paste a token or a key where its path belongs, or in the wrong line. */
#ifndef COMMON_UTIL_SECRET_H
#define COMMON_UTIL_SECRET_H

#include "common/util/error.h"

/* The text with "[hidden]" in place of each word that looks like a token, a key or a URL with a password. */
const char *secret_hide(const char *text);

/* Hides the part of a path that does not exist, if it looks like a secret. */
const char *secret_hide_in_path(const char *path);

/* Whether the URL has a user and a password before its host. */
bool secret_is_in_url(const char *url);

#endif
