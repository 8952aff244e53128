/* What `run` keeps from one prompt to the next. It is not in the arena, which is wiped after each. */
#ifndef CLI_ASKPASS_LOGIN_TABLE_H
#define CLI_ASKPASS_LOGIN_TABLE_H

#include "cli/askpass/logins.h"

/* A copy with a NUL after it, and the way to wipe and free one. NULL data is fine for the second. */
struct bytes kept_copy(struct bytes bytes);
void kept_free(struct bytes bytes);

/* The logins, by login_key(). `out` is in the arena. */
bool kept_find_login(const char *key, struct login *out);
void kept_save_login(const char *key, const struct login *login);
void kept_forget_logins(void);

#endif
