/* Posting forms to an OAuth provider as a public or a confidential client (RFC 6749). */
#ifndef COMMON_DEVICE_CLIENT_H
#define COMMON_DEVICE_CLIENT_H

#include "common/config/config.h"
#include "common/helper/https.h"

struct oauth_client {
    struct connection connection;
    const char *form;   /* the fields that identify the client */
    const char *secret; /* or NULL */
};

/* `secret` is NULL for a public client. It goes in a Basic header, unless `discovery` offers only the form. */
struct oauth_client oauth_client(struct job *job, struct connection connection, const json_t *discovery, const char *id,
                                 const char *secret);

/* Posts `fields`, which are encoded already, with the client's. */
bool oauth_post(struct job *job, const struct oauth_client *client, const char *url, const char *fields,
                struct reply *out);

#endif
