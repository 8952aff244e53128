/* Prompts that get no token go to the person: on the terminal, or under `env` wherever they went before it. */
#ifndef CLI_ASKPASS_TTY_PROMPT_H
#define CLI_ASKPASS_TTY_PROMPT_H

#include "cli/askpass/channel.h"

/* Whether ssh only shows this, as with "touch your security key". */
bool person_is_only_told(void);
void person_tell(const char *prompt);

/* NULL for no answer. */
const char *person_ask_on_terminal(int terminal, const struct query *query);

/* Whether, without us, the asker would have used the earlier askpass. */
bool person_prefers_askpass(const struct query *query);

/* That askpass prints its own answer. The second returns whether it has. */
_Noreturn void person_become_askpass(const char *prompt);
bool person_run_askpass(const char *prompt);

/* Asks as the asker would have without any askpass. `terminal` may be -1. */
const char *person_ask_directly(int terminal, const struct query *query);

#endif
