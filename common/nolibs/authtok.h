/* What was typed at the password prompt: a password, a whole token, or a token in parts. */
#ifndef COMMON_NOLIBS_AUTHTOK_H
#define COMMON_NOLIBS_AUTHTOK_H

#include "common/nolibs/ascii.h"
#include "common/nolibs/bounds.h"
#include "common/nolibs/reason.h"

/* The module's prompts. `run` recognizes them, and answers them. */
#define BROWSER_PROMPT "Password or token (Enter to use a browser): "
#define PART_PROMPT "Token part %lu/%lu: "

enum {
    MIN_TOKEN_BYTES = 64
};

/* This needs no memory and no file. So a password reaches the next module even if everything else is broken. */
bool authtok_is_token(const char *answer);

/* A token that is being put together. It starts as all zeroes. */
struct authtok {
    unsigned long parts, total; /* how many have come, and of how many */
    size_t cut_at;              /* the length of an answer that was exactly as long as some prompt allows; else 0 */
    size_t size;
    char problem[256]; /* why an answer was refused, and the fix */
    char token[MAX_TOKEN_BYTES + 1];
};

/* Takes the next answer, which is NULL if none came. The token is whole once `parts` equals `total`. */
enum reason authtok_add(struct authtok *authtok, const char *answer);

#endif
