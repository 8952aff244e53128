/*
 * Records of single-use tokens, under stateDir:
 *
 *   used/PERIOD/HASH.EXP.IAT  an empty file for each token, with PERIOD = EXP / 600 and no .IAT if it has
 * none used/cleared              "EXP.IAT": the latest of each among the records that were removed
 *
 * A login finds its record by name, and removes a few expired ones, so its cost does not grow with their
 * number. A token with no later date than `cleared` counts as used: its record may be gone, and the clock set
 * back. A new token has a later IAT, so a clock that ran ahead blocks nothing once it is put right.
 */
#ifndef COMMON_POLICY_USED_H
#define COMMON_POLICY_USED_H

#include "common/token/token.h"

/* Creates the record, exclusively and durably. Fails as `replayed` if it exists, `unavailable` if it cannot. */
bool used_claim(struct job *job, const char *state_directory, const struct token *token);

/* Fails as `replayed` if used_claim() would, and changes nothing. */
bool used_check(struct job *job, const char *state_directory, const struct token *token);

/* Removes every expired record. */
bool used_clear(struct job *job, const char *state_directory);

#endif
