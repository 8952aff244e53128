/* The host's own credential for a cluster: how long it lasts, and renewing it. No message holds a token. */
#ifndef CLI_ADMIN_CREDENTIAL_H
#define CLI_ADMIN_CREDENTIAL_H

#include "host/cluster/api.h"
#include "host/policy/identity.h"

struct credential_life {
    const char *what; /* for messages */
    struct date start, end;
    bool kubelet_renews;
};

/* Of the token or the client certificate, whichever ends first. A plugin's credential has no dates: credential.c. */
struct credential_life credential_life(const struct access *access);

/* A token that `renewToken` can renew. */
struct renewable {
    const char *text;
    const char *path; /* without symbolic links */
    struct token token;
    struct identity identity;
    int64_t lifetime; /* seconds */
};

/* Makes no request. Fails as `config`, and says what keeps the token from being renewed: renew_token.c. */
bool renewable_read(struct error *error, const struct source *cluster, const struct access *access,
                    struct renewable *out);

/* Whether the cluster would renew the token. It asks for a short one, and drops it. */
bool renewal_probe(struct error *error, const struct deadline *deadline, const struct source *cluster, struct api *api);

/* Replaces the token if half of its life is gone. Returns a sentence about what it did, or NULL. */
const char *renewal_run(struct error *error, const struct config *config, const struct source *cluster);

#endif
