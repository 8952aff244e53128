/* Asking and telling the client. */
#ifndef PAM_CONVERSATION_H
#define PAM_CONVERSATION_H

#include "common/nolibs/ascii.h"
#include "pam/attempt.h"

/* Shows a prompt, and returns the answer for conversation_forget(), or NULL. The answer is not echoed. */
char *conversation_ask(const struct attempt *attempt, const char *format, ...) PRINTF_LIKE(2, 3);

/* Wipes and frees an answer, which may be NULL. */
void conversation_forget(char *answer);

/* Shows a message, with all but printable ASCII escaped. NULL shows nothing. */
void conversation_tell(const struct attempt *attempt, const char *message);

#endif
