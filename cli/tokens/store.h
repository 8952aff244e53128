/* The file that keeps a profile's tokens. It is read and written only under its lock. */
#ifndef CLI_TOKENS_STORE_H
#define CLI_TOKENS_STORE_H

#include <stdint.h>

#include "cli/tokens/profile.h"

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

#endif
