/* The input is what the verifier printed, and the module reads it. */
#include "pam/internal.h"

#include <string.h>

#include "common/nolibs/bounds.h"
#include "tests/fuzz/fuzz.h"

/* Whether the strings of a list are the whole field, and no more than it and its NUL. */
static bool is_sound_list(struct bytes field)
{
    size_t size = 0;

    for (const char *text = NULL; (text = frame_next_string(field, text));)
        size += strlen(text) + 1;
    return size == field.size || size == field.size + 1;
}

bool fuzz_verifier(struct error *error, struct bytes input)
{
    struct verifier_reply reply = {0};

    processes_will_print(input);
    verifier_decide(&(struct attempt){.account = "root", .service = "sshd"}, "token", 0, &reply);

    const enum reason reason = reply.reason;
    const int64_t deadline_ms = reply.verifier.deadline_ms;

    EXPECT(reason == REASON_UNAVAILABLE || text_is(reply_text(&reply, REPLY_REASON), reason_name(reason)));
    EXPECT(reason != REASON_OK ||
           (input.data[input.size - 1] == FRAME_END && reply_text(&reply, REPLY_VERIFIED) &&
            reply_text(&reply, REPLY_SOURCE) && reply_text(&reply, REPLY_USERNAME) && reply_text(&reply, REPLY_ROLES)));
    EXPECT(deadline_ms < 5000LL * MAX_TIMEOUT_SECONDS);
    for (unsigned tag = 0; tag < FRAME_TAGS; tag++)
        EXPECT(is_sound_list(reply.frame.field[tag]));
    reply_forget(&reply);
    return reason == REASON_OK || FAIL(error, reason, "refused");
}
