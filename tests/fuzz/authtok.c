/* The input is the answers to the prompts, with a form feed between them. */
#include "common/nolibs/authtok.h"

#include <stdlib.h>
#include <string.h>

#include "common/nolibs/bounds.h"
#include "tests/fuzz/fuzz.h"

/* Whether the token is each answer's piece in turn, and each label is K/N. */
static bool is_made_of(const char *token, const struct list *answers)
{
    struct list pieces = {0};

    for (size_t i = 0; i < answers->count; i++) {
        const char *answer = text_trim(answers->at[i]), *colon = strchr(answer, ':');
        char *end;

        if (answers->count == 1 && text_after(answer, "eyJ"))
            return text_is(token, answer);
        if (!colon || strtoul(answer, &end, 10) != i + 1 || *end != '/' ||
            strtoul(end + 1, &end, 10) != answers->count || end != colon)
            return false;
        list_add(&pieces, colon + 1);
    }
    return text_is(token, list_join(&pieces, ""));
}

bool fuzz_authtok(struct error *error, struct bytes input)
{
    const char *answer = next_piece(&input, '\f').data;
    struct authtok *authtok = xalloc(sizeof(*authtok));
    struct list answers = {0};

    if (!authtok_is_token(answer)) {
        EXPECT(strlen(text_trim(answer)) < 64 || !text_after(text_trim(answer), "eyJ"));
        return FAIL(error, REASON_NOT_A_TOKEN, "a password");
    }
    EXPECT(strlen(text_trim(answer)) >= 64);
    do {
        enum reason reason = authtok_add(authtok, answer);

        if (reason != REASON_OK) {
            EXPECT(reason == REASON_TRUNCATED || reason == REASON_TOO_LARGE);
            EXPECT(!strstr(authtok->problem, "eyJ"));
            return FAIL(error, reason, "%s", authtok->problem);
        }
        list_add(&answers, answer);
        EXPECT(authtok->parts == answers.count && answers.count <= MAX_TOKEN_PARTS);
        answer = next_piece(&input, '\f').data;
    } while (authtok->parts < authtok->total);
    EXPECT(strlen(authtok->token) <= MAX_TOKEN_BYTES);
    EXPECT(is_made_of(authtok->token, &answers));
    return true;
}
