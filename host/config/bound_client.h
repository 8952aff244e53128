/* An issuer's boundClientId and boundTo. */
#ifndef HOST_CONFIG_BOUND_CLIENT_H
#define HOST_CONFIG_BOUND_CLIENT_H

#include "host/config/config.h"

/* In boundTo: the address at which the connection arrived. */
#define ADDRESS_AUDIENCE "ssh://${address}"

/* The audiences that mean this host: boundTo, with each of `addresses` that is not loopback for ADDRESS_AUDIENCE. */
struct list bound_audiences(const struct source *issuer, const struct list *addresses);

#endif
