/* A sign-in at a provider: making it, keeping its tokens, and renewing them. */
#ifndef CLI_TOKENS_SIGN_IN_H
#define CLI_TOKENS_SIGN_IN_H

#include <stdint.h>

#include "cli/tokens/profile.h"
#include "common/oidc/oauth.h"
#include "common/oidc/token.h"
#include "common/util/bytes.h"
#include "common/util/error.h"
#include "common/util/json.h"

/* The file that keeps a profile's tokens. It is read and written only under its lock. */

struct stored {
    const char *issuer_url, *client_id; /* who gave the tokens; NULL if nothing is kept */
    const char *id_token, *refresh_token;
    int64_t received_at; /* when `id_token` came, in seconds since 1970 by this machine's clock; 0 in 0.2.0's files */

    /* Only for a bound sign-in. */
    const char *key;      /* see struct key_pair */
    const char *sign_in;  /* the first id_token, which has the nonce */
    int64_t signed_in_at; /* on the same clock as `received_at` */

    const char *failure; /* of the last renewal, for those who waited for it */
    int64_t failed_ms;   /* on clock_wall_ms() */
};

struct store {
    const char *path, *next_path; /* new content is written to the second, and renamed */
    const char *refused_path;     /* exists from a host's refusal until the next renewal */
    int directory, lock;
};

/* Waits for the lock. The kernel releases it when its holder dies. */
bool store_open(struct error *error, const struct profile *profile, struct store *out);
void store_close(const struct store *store);

/* A file that is missing or damaged keeps nothing. */
bool store_read(struct error *error, const struct store *store, struct stored *out);
bool stored_parse(struct bytes content, struct stored *out);
const char *stored_format(const struct stored *stored);

/* Whether the tokens came from the profile's present issuer and client. No others may be sent there. */
bool stored_is_for(const struct stored *stored, const struct profile *profile);

/* Takes the disk space for the next store_write(). */
bool store_reserve(struct error *error, const struct store *store);
bool store_write(struct error *error, const struct store *store, const struct stored *stored);
bool store_delete(struct error *error, const struct store *store);

/*
 * Notes that a host has refused the kept id_token, and reads what is kept. It takes no lock, so it never waits.
 * Returns whether it could do both.
 */
bool store_note_refusal(const struct profile *profile, struct stored *out);

/* Returns whether there was such a note, and removes it. */
bool store_take_refusal(const struct store *store);

/* Talking to the provider of a profile with an issuerUrl. */

#define TRY_LATER "try again later" /* ends the message about an outage */

enum {
    ISSUER_TIMEOUT_MS = 15 * 1000
};

struct issuer {
    const json_t *discovery;
    struct oauth_client client;
    const char *token_url;
};

/* Reads the profile's files, and fetches the discovery document. */
bool issuer_open(struct error *error, const struct profile *profile, struct issuer *out);

/* Posts to the token endpoint. After a failure, `reply` tells a provider that says no from one that is down. */
const json_t *issuer_ask(struct error *error, struct issuer *issuer, const char *fields, const char *secret,
                         struct reply *reply);

/* If a request has failed because the provider is down, says so in the error and returns true. */
bool issuer_explain_outage(struct error *error, const struct reply *reply);

/*
 * Checks iss, aud, azp, sub, exp and, unless it is NULL, the nonce. The token came straight from the provider over TLS,
 * so its signature is left to the host (OpenID Connect Core, 3.1.3.7).
 */
bool issuer_check_token(struct error *error, const struct profile *profile, const char *text, const char *nonce,
                        struct token *out);

/* The P-256 key of a bound sign-in. It is kept with the refresh token, and never leaves this machine. */

struct key_pair {
    const char *private_key; /* the private number in base64url, as the `d` of a JWK */
    struct bytes public_key; /* the compressed point */
};

bool key_pair_make(struct error *error, struct key_pair *out);

/* Returns TOKEN~SIGN_IN~AUDIENCE~SIGNATURE. `sign_in` is NULL if the token has the nonce itself. */
const char *key_bind(struct error *error, const char *private_key, const char *token, const char *sign_in,
                     const char *audience);

/* Takes the browser's redirect on loopback (RFC 8252). */

struct listener {
    int fds[2]; /* IPv4 and IPv6, or -1 */
    const char *url, *path;
};

/* What the provider says through the browser. It has a code or an error. */
struct redirect {
    const char *code, *error, *description, *issuer;
};

/* `url` is a profile's redirectUrl, or NULL. */
bool redirect_listen(struct error *error, const char *url, struct listener *out);

/*
 * Waits for this user's request with this state, or for its address to be pasted at the terminal. Then it stops
 * listening. No other request or line ends the wait.
 */
bool redirect_wait(struct error *error, const struct listener *listener, const char *state, struct redirect *out);

/* Whether an HTTP request is the redirect to this path with this state. */
bool redirect_parse(const char *request, const char *path, const char *state, struct redirect *out);

/* Changes one profile in client.yaml, and leaves the other lines as they are. */

/* A change that is not saved yet. */
struct profile_edit {
    const char *path;
    const char *old_text, *text; /* the second is NULL for no change */
    struct list profiles;        /* as they will be */
};

/* Fails if the file has changed since. */
bool edit_save(struct error *error, const struct profile_edit *edit);

/* Turns the options of `login` into a new or a changed profile. */

struct login_options {
    const char *name; /* may be NULL */
    const char *issuer_url, *client_id, *ca_file, *client_secret_file, *redirect_url;
    struct list hosts, scopes;
    bool as_bearer;
};

/* What is wrong with the options by themselves, or NULL. */
const char *login_options_problem(const struct login_options *options);

/* Returns the profile to sign in with, and saves nothing. `*old` is that profile as it was, or NULL. */
const struct profile *login_options_apply(struct error *error, struct login_options options, struct profile_edit *edit,
                                          const struct profile **old);

/* Getting the first tokens of a sign-in from the provider, by a browser or by the device grant. */

struct grant {
    const struct profile *profile;
    struct issuer issuer;
    struct list scopes;  /* those of the latest try; empty at first */
    const char *refusal; /* the provider's error code for that try, or NULL */
};

/*
 * Returns the provider's reply, with the tokens. The id_token must have this nonce; NULL chooses the device grant.
 * If the provider refuses the default scopes, it tries once more with fewer.
 */
const json_t *grant_tokens(struct error *error, struct grant *grant, const char *nonce);

/* The tokens that `login` has kept for a profile with an issuerUrl. */

/* Gives an id_token that is still fresh, renewed if need be. It never opens a browser, and never reads standard input.
 */
bool signed_in_tokens(struct error *error, const struct profile *profile, struct stored *out);

/* Reads the kept tokens, and renews nothing. Fails if the person must run `login`. */
bool signed_in_peek(struct error *error, const struct profile *profile, struct stored *out);

/* When the kept id_token, which is `token`, expires by this machine's clock. That clock may be wrong. */
int64_t signed_in_expiry(const struct stored *stored, const struct token *token);

/* What to call the person: the address, or else the username, or else `sub`. */
const char *signed_in_name(const json_t *claims);

bool signed_in_has_unverified_email(const json_t *claims);

#endif
