/* What was typed at the password prompt: a password, a whole token, or a token in parts. */
#include "common/nolibs/authtok.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The longest answer that a prompt takes: in sudo, in ssh, and in su or pamtester. */
static const size_t prompt_limits[] = {511, 1023, 4095};

/* An answer without a "K/N:" label is part 1 of 1. */
struct part {
    bool labelled;
    unsigned long number, total;
    const char *piece;
};

static struct part read_part(const char *answer)
{
    const char *text = answer + strspn(answer, SPACES);
    const struct part whole = {.labelled = false, .number = 1, .total = 1, .piece = text};
    const char *slash = text + strspn(text, DIGITS);

    if (slash == text || *slash != '/')
        return whole;

    const char *total = slash + 1, *colon = total + strspn(total, DIGITS);
    if (colon == total || *colon != ':')
        return whole;
    return (struct part){
        .labelled = true, .number = strtoul(text, NULL, 10), .total = strtoul(total, NULL, 10), .piece = colon + 1};
}

bool authtok_is_token(const char *answer)
{
    const char *text = answer + strspn(answer, SPACES);

    return (read_part(text).labelled || text_after(text, "eyJ")) &&
           text_length_without(text, SPACES) >= MIN_TOKEN_BYTES;
}

PRINTF_LIKE(3, 4)
static enum reason refuse(struct authtok *authtok, enum reason reason, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(authtok->problem, sizeof(authtok->problem), format, args);
    va_end(args);
    return reason;
}

static enum reason check_label(struct authtok *authtok, struct part part)
{
    unsigned long wanted = authtok->parts + 1;

    if (wanted == 1 && part.total > MAX_TOKEN_PARTS)
        return refuse(authtok, REASON_TOO_LARGE, "the token comes in more than the limit of %d parts", MAX_TOKEN_PARTS);
    if (wanted == 1 && (part.number != 1 || part.total == 0))
        return refuse(authtok, REASON_TRUNCATED, "the first answer was part %lu of %lu; start with part 1", part.number,
                      part.total);
    if (wanted == 1 || (part.number == wanted && part.total == authtok->total))
        return REASON_OK;
    if (wanted == 2 && part.number == 1 && part.total == authtok->total)
        return refuse(authtok, REASON_TRUNCATED,
                      "part 1 of %lu came twice, as it does by ssh's password method, which cannot carry parts; use "
                      "keyboard-interactive: set KbdInteractiveAuthentication yes on the server",
                      part.total);
    return refuse(
        authtok, REASON_TRUNCATED,
        "the answer to the prompt for part %lu of %lu was not that part; send the parts in order, one at each prompt",
        wanted, authtok->total);
}

enum reason authtok_add(struct authtok *authtok, const char *answer)
{
    if (!answer)
        return refuse(authtok, REASON_TRUNCATED, "part %lu of %lu did not arrive", authtok->parts + 1, authtok->total);

    const struct part part = read_part(answer);
    enum reason reason = check_label(authtok, part);
    if (reason != REASON_OK)
        return reason;
    authtok->parts++;
    authtok->total = part.total;
    for (size_t i = 0; i < COUNT(prompt_limits); i++)
        if (strcspn(answer, "\r\n") == prompt_limits[i])
            authtok->cut_at = prompt_limits[i];

    size_t size = text_length_without(part.piece, SPACES);
    if (authtok->size + size <= MAX_TOKEN_BYTES)
        memcpy(authtok->token + authtok->size, part.piece, size);
    authtok->size += size;
    /* Every part is read even past the limit. Otherwise the later parts would be typed into the user's shell. */
    if (authtok->parts == authtok->total && authtok->size > MAX_TOKEN_BYTES)
        return refuse(authtok, REASON_TOO_LARGE, "the token is over the limit of %d bytes", MAX_TOKEN_BYTES);
    return REASON_OK;
}
