/*
 * Under `env`, each prompt starts a new process. So a login is kept in a file that only its user can read, in
 * XDG_RUNTIME_DIR if there is one. The token is there only until its last part has been sent.
 */
#ifndef CLI_ASKPASS_LOGIN_FILE_H
#define CLI_ASKPASS_LOGIN_FILE_H

#include "cli/askpass/logins.h"

/* `key` is a login_key(). */
bool login_file_find(const char *key, struct login *out);
bool login_file_save(struct error *error, const char *key, const struct login *login);

#endif
