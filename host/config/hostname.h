/* `${hostname}`, with which one file gives each host its own audience. */
#ifndef HOST_CONFIG_HOSTNAME_H
#define HOST_CONFIG_HOSTNAME_H

#include "host/config/config.h"

#define HOSTNAME_VARIABLE "${hostname}"

/* Replaces it in audiences, clientId, boundTo and rbac.namespace, and fails for any other template there. */
bool hostname_resolve(struct error *error, struct config *config);

/* The text with `hostname` for each `${hostname}`. */
const char *hostname_expand(const char *text, const char *hostname);

/* The name of the host for which `pattern` expands to `text`, or NULL. */
const char *hostname_infer(const char *pattern, const char *text);

#endif
