/* Verifying a signature with a source's keys: from its file, from the cache, or fetched. */
#ifndef COMMON_KEYS_KEYS_H
#define COMMON_KEYS_KEYS_H

#include "common/base/json.h"
#include "common/config/config.h"
#include "common/token/jws.h"

/* Sets `*outage` to the error if a fetch has failed and keys past their ttl served instead. */
bool keys_verify(struct job *job, const struct config *config, const struct source *source, const struct jws *jws,
                 const char **outage);

/* Fetches the source's keys whatever their age, and fails unless they are in the cache afterwards. */
const json_t *keys_refresh(struct job *job, const struct config *config, const struct source *source);

/* The usable keys of the source's jwksFile. */
const json_t *keys_read_file(struct job *job, const struct source *source);

#endif
