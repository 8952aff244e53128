/*
 * Records of single-use tokens, under stateDir:
 *
 *   used/PERIOD/HASH.EXP.IAT  an empty file for each token. PERIOD is EXP / 600, and .IAT may be missing.
 *   used/cleared              the dates of the records that were removed: see cleared.h
 *
 * A login finds its record by name, and removes a few expired ones, so its cost does not grow with their
 * number. A token whose dates are in `cleared` counts as used: its record may be gone, and the clock set back.
 */
#ifndef HOST_REPLAY_REPLAY_H
#define HOST_REPLAY_REPLAY_H

#include "common/oidc/token.h"

/* Creates the record, exclusively and durably. Fails as `replayed` if it exists, `unavailable` if it cannot. */
bool replay_record(struct error *error, const char *state_directory, const struct token *token);

/* Fails as `replayed` if replay_record() would, and changes nothing. */
bool replay_check(struct error *error, const char *state_directory, const struct token *token);

/* Removes every expired record. */
bool replay_clear(struct error *error, const char *state_directory);

#endif
