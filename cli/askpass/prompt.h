/*
 * Who shows a prompt, and for what. A server writes the text of a keyboard-interactive prompt, but ssh puts
 * "(USER@HOST) " before it. So the host is read from the first word alone, which no server can change.
 */
#ifndef CLI_ASKPASS_PROMPT_H
#define CLI_ASKPASS_PROMPT_H

#include "common/util/error.h"

enum prompt_kind {
    PROMPT_LOCAL,       /* the client's own: a host key, a passphrase, a confirmation */
    PROMPT_INTERACTIVE, /* a server's, by ssh's keyboard-interactive method */
    PROMPT_PASSWORD,    /* ssh's password method */
    PROMPT_SUDO,        /* may be any text of the user's, in place of PAM's */
    PROMPT_SUDO_RS,     /* PAM's text, which sudo-rs has put after "[sudo: authenticate] " */
};

struct prompt {
    enum prompt_kind kind;
    const char *host; /* for ssh's two methods; else NULL */
    const char *text; /* without the prefix of ssh or sudo-rs */
};

struct prompt prompt_read(const char *text, bool from_sudo);

/* sudo-rs may show PAM's "Password: " in the user's language. This puts the English back. */
const char *prompt_untranslate(const char *text);

/* Whether this could be the module's first prompt. Under sudo nearly any text could, because users choose it. */
bool prompt_may_start(const struct prompt *prompt);

#endif
