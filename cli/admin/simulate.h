/* `explain --claims`: a decision on claims that nobody signed. It lives here so that the verifier cannot link it. */
#ifndef CLI_ADMIN_SIMULATE_H
#define CLI_ADMIN_SIMULATE_H

#include "host/decision/decide.h"

/* Reads claims in JSON. "-" is standard input. */
json_t *simulate_read_claims(struct error *error, const char *path);

/* As decide(), but with no signature, no request and no record. It may add to `claims`. */
bool simulate(struct error *error, struct trace *trace, const struct config *config, json_t *claims,
              const struct login_request *request, struct decision *decision);

#endif
