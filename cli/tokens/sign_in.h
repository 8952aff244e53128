/* A sign-in at a provider: making it, keeping its tokens, and renewing them. */
#ifndef CLI_TOKENS_SIGN_IN_H
#define CLI_TOKENS_SIGN_IN_H

#include <stdint.h>

#include "cli/tokens/issuer.h"
#include "cli/tokens/profile.h"
#include "common/util/bytes.h"
#include "common/util/error.h"
#include "common/util/json.h"

/* store.c: the file that keeps a profile's tokens. It is written only under its lock. */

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
    const char *path, *next_path; /* new content is written to `next_path`, which is then renamed */
    const char *refused_path;     /* exists from a host's refusal until the next renewal */
    int directory, lock;
};

/* Waits for the lock. The kernel releases it when its holder dies. */
bool store_open(struct error *error, const struct profile *profile, struct store *out);
void store_close(const struct store *store);

/* If the file is missing or damaged, `out` is all zeroes. */
bool store_read(struct error *error, const struct store *store, struct stored *out);
bool stored_parse(struct bytes content, struct stored *out);
const char *stored_format(const struct stored *stored);

/* Whether the tokens came from the profile's present issuer and client. Other tokens must not be sent there. */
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

/* key.c: the P-256 key of a bound sign-in. It is kept with the refresh token, and never leaves this machine. */

struct key_pair {
    const char *private_key; /* the private number in base64url, as the `d` of a JWK */
    struct bytes public_key; /* the compressed point */
};

bool key_pair_make(struct error *error, struct key_pair *out);

/* Returns TOKEN~SIGN_IN~AUDIENCE~SIGNATURE. `sign_in` is NULL if the token has the nonce itself. */
const char *key_bind(struct error *error, const char *private_key, const char *token, const char *sign_in,
                     const char *audience);

/* redirect.c: takes the browser's redirect on loopback (RFC 8252). */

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

/* edit.c: changes one profile in client.yaml, and leaves the other lines as they are. */

/* A change that is not saved yet. */
struct profile_edit {
    const char *path;
    const char *old_text, *text; /* `text` is NULL for no change */
    struct list profiles;        /* as they will be */
};

/* Fails if the file has changed since it was read. */
bool edit_save(struct error *error, const struct profile_edit *edit);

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

/* grants.c: getting the first tokens of a sign-in from the provider, by a browser or by the device grant. */

struct sign_in_attempt {
    const struct profile *profile;
    struct issuer issuer;
    struct list scopes;  /* those of the latest try; empty at first */
    const char *refusal; /* the provider's error code for that try, or NULL */
};

/*
 * Returns the provider's reply, with the tokens. The id_token must have this nonce; NULL chooses the device grant.
 * If the provider refuses the default scopes, it tries once more with fewer.
 */
const json_t *grant_tokens(struct error *error, struct sign_in_attempt *attempt, const char *nonce);

/* signed_in.c: the tokens that `login` has stored for a profile with an issuerUrl. */

/* Gives a fresh id_token, and renews it if need be. It opens no browser, and never reads standard input. */
bool signed_in_tokens(struct error *error, const struct profile *profile, struct stored *out);

/* Reads the kept tokens, and renews nothing. Fails if the person must run `login`. */
bool signed_in_peek(struct error *error, const struct profile *profile, struct stored *out);

/* When the kept id_token, which is `token`, expires by this machine's clock. That clock may be wrong. */
int64_t signed_in_expiry(const struct stored *stored, const struct token *token);

/* What to call the person: the address, or else the username, or else `sub`. */
const char *signed_in_name(const json_t *claims);

bool signed_in_has_unverified_email(const json_t *claims);

#endif
