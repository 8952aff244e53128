/* Verifying a signature with a source's keys: from its file, from the cache, or fetched. */
#ifndef HOST_ISSUER_KEYS_H
#define HOST_ISSUER_KEYS_H

#include "common/nolibs/clock.h"
#include "common/oidc/jws.h"
#include "common/util/json.h"
#include "common/util/trace.h"
#include "host/config/config.h"

/* Sets `*outage` to the error if a fetch has failed and keys past their ttl served instead. */
bool keys_verify(struct error *error, struct trace *trace, const struct deadline *deadline, const struct config *config,
                 const struct source *source, const struct jws *jws, const char **outage);

/* Fetches the source's keys whatever their age, and fails unless they are in the cache afterwards. */
const json_t *keys_refresh(struct error *error, const struct deadline *deadline, const struct config *config,
                           const struct source *source);

/* The usable keys of the source's jwksFile. */
const json_t *keys_read_file(struct error *error, const struct source *source);

#endif
