/* Changes one profile in client.yaml, and leaves the other lines as they are. */
#ifndef CLI_TOKENS_EDIT_H
#define CLI_TOKENS_EDIT_H

#include "cli/tokens/profile.h"
#include "common/util/json.h"

/* A change that is not saved yet. */
struct profile_edit {
    const char *path;
    const char *old_text, *text; /* the second is NULL for no change */
    struct list profiles;        /* as they will be */
};

/* Sets these keys in the profile with this name, which is added if it is new. A null removes its key. */
bool edit_profile(struct error *error, const char *name, json_t *keys, struct profile_edit *out);

/* Fails if the file has changed since. */
bool edit_save(struct error *error, const struct profile_edit *edit);

#endif
