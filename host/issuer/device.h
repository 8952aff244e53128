/*
 * The device grant for an issuer in a host's config. It only obtains an id_token, which decide() then judges like any
 * other. Each request gets the config's whole `timeout`.
 */
#ifndef HOST_ISSUER_DEVICE_H
#define HOST_ISSUER_DEVICE_H

#include "common/oidc/device_grant.h"
#include "host/config/config.h"
#include "host/issuer/origin.h"

/* The issuer with this name, which must have deviceFlow; or NULL with a `config` error. */
const struct source *device_source(struct error *error, const struct config *config, const char *name);

/* Asks the issuer for a code, in two requests. */
bool device_begin(struct error *error, const struct config *config, const struct source *source,
                  struct device_grant *out);

/* The link as a QR code of text lines, or NULL if the helper cannot draw one that fits a terminal. */
const char *device_qr_code(const struct device_grant *grant);

/* What another process needs to wait for the approval. The client's secret is not in it. */
struct bytes device_save(const struct device_grant *grant);
bool device_resume(struct error *error, const struct config *config, const struct source *source, struct bytes bytes,
                   struct device_grant *out);

/*
 * Polls for up to DEVICE_WAIT_MS, and returns the id_token. A denial fails as `no-role`, and no answer as `expired`.
 * An outage is the error only if it lasts to the end.
 */
const char *device_wait(struct error *error, struct device_grant *grant);

/* Starts a sign-in that nobody will approve, to find out whether the provider accepts the client. */
bool device_check(struct error *error, const struct config *config, const struct source *source);

enum device_state {
    DEVICE_UNKNOWN,        /* the error says why */
    DEVICE_CLIENT_REFUSED, /* likewise: the provider does not know the client, or wants its secret */
    DEVICE_NOT_LISTED,     /* the provider names no endpoint for the grant */
    DEVICE_OFF,
    DEVICE_ON,
};

/* Asks for a code as the issuer's boundClientId, which must not get one. */
enum device_state device_state_of_bound_client(struct error *error, const struct config *config,
                                               const struct origin *origin, const json_t *discovery);

#endif
