#include "cli/askpass/prompt.h"

#include <string.h>
#ifdef __GLIBC__
#include <libintl.h>
#include <locale.h>
#endif

#include "common/nolibs/authtok.h"
#include "common/util/text.h"

#define PASSWORD_PROMPT "Password: "

/* The host in "USER@HOST" followed by `ending`, or NULL. A user's name may have an "@" of its own. */
static const char *host_before(const char *word, const char *ending)
{
    const char *at = strrchr(word, '@');

    if (!at || !text_ends(at + 1, ending) || text_is(at + 1, ending))
        return NULL;
    return text_slice(at + 1, strlen(at + 1) - strlen(ending));
}

static struct prompt read_sudo_prompt(const char *text)
{
    const char *end = text_after(text, "[sudo: ") ? strstr(text, "] ") : NULL;

    if (end && end[2])
        return (struct prompt){PROMPT_SUDO_RS, NULL, end + 2};
    return (struct prompt){PROMPT_SUDO, NULL, text};
}

struct prompt prompt_read(const char *text, bool from_sudo)
{
    const char *space = strchr(text, ' ');
    const char *word = space ? text_slice(text, (size_t)(space - text)) : "";
    const char *host = host_before(word, *word == '(' ? ")" : "'s");

    if (from_sudo)
        return read_sudo_prompt(text);
    if (space && host && *word == '(')
        return (struct prompt){PROMPT_INTERACTIVE, host, space + 1};
    if (host && text_is(space, " password: "))
        return (struct prompt){PROMPT_PASSWORD, host, text};
    return (struct prompt){PROMPT_LOCAL, NULL, text};
}

/* sudo runs on this machine and gives its askpass the user's environment, so PAM's catalog gives the same text here. */
static const char *translated_password_prompt(void)
{
#ifdef __GLIBC__
    setlocale(LC_ALL, "");
    const char *text = xformat("%s", dgettext("Linux-PAM", PASSWORD_PROMPT));
    setlocale(LC_ALL, "C");
    return text;
#else
    return PASSWORD_PROMPT;
#endif
}

const char *prompt_untranslate(const char *text)
{
    const struct prompt prompt = read_sudo_prompt(text);

    if (prompt.kind != PROMPT_SUDO_RS || !text_is(prompt.text, translated_password_prompt()))
        return text;
    return xformat("%s" PASSWORD_PROMPT, text_slice(text, (size_t)(prompt.text - text)));
}

/* Looks for words from the prompts of common second-factor modules. */
static bool is_second_factor(const char *text)
{
    static const char *const signs[] = {"verification code", "one-time", "passcode", "passphrase", "yubikey", "otp:"};

    for (size_t i = 0; i < COUNT(signs); i++)
        if (strstr(text_lowercase(text), signs[i]))
            return !text_after(text, "[sudo");
    return false;
}

bool prompt_may_start(const struct prompt *prompt)
{
    if (prompt->kind == PROMPT_INTERACTIVE || prompt->kind == PROMPT_SUDO_RS)
        return text_is(prompt->text, PASSWORD_PROMPT) || text_is(prompt->text, BROWSER_PROMPT);
    return prompt->kind == PROMPT_SUDO ? !is_second_factor(prompt->text) : prompt->kind == PROMPT_PASSWORD;
}
