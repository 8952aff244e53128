/*
 * The dates of the single-use tokens whose records were removed, as a list of ranges with a fixed size. A date
 * never leaves the list. So those tokens stay used, whatever the clock does.
 *
 * A token starts as a range of its own. A full list joins the two neighbours whose gap is smallest for its
 * age. A clock that jumps ahead leaves a gap that is wide and new, so that gap stays open. The tokens that are
 * issued after the clock is corrected fall into it.
 *
 * As text, a range is a line "FIRST-LAST", or "LAST" if it starts at zero. Release 0.1.0 wrote one such "LAST".
 */
#ifndef HOST_REPLAY_CLEARED_H
#define HOST_REPLAY_CLEARED_H

#include <stdint.h>

#include "common/util/bytes.h"

enum {
    MAX_RANGES = 256,
    MAX_CLEARED_BYTES = 64 * MAX_RANGES,
};

/* A token's `exp`, and its `iat` or 0. */
struct dates {
    int64_t expires, issued;
};

/* "EXP.IAT", or "EXP" for a token without `iat`. */
const char *dates_format(struct dates dates);
bool dates_parse(const char *text, struct dates *out);

/* Holds each token whose `exp` and `iat` are both from `first` to `last`. */
struct range {
    struct dates first, last;
};

/* All zeroes is the empty list. */
struct cleared {
    size_t count;
    struct range ranges[MAX_RANGES + 1]; /* in order of `first.issued`, then `first.expires` */
};

/* The range that holds these dates, or NULL. */
const struct range *cleared_find(const struct cleared *cleared, struct dates dates);

void cleared_add(struct cleared *cleared, struct dates dates, int64_t now);

/* Adds the ranges in the text. A damaged line counts as a range from 1970 to `now`. */
void cleared_parse(struct bytes text, int64_t now, struct cleared *cleared);

struct bytes cleared_format(const struct cleared *cleared);

#endif
