/* Reads the prompts of ssh and sudo, and decides which prompt gets which part of a token. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#ifdef __GLIBC__
#include <libintl.h>
#include <locale.h>
#endif

#include "cli/askpass/askpass.h"
#include "cli/cli.h"
#include "common/nolibs/authtok.h"
#include "common/util/bytes.h"
#include "common/util/text.h"

#define PASSWORD_PROMPT "Password: "
#define NO_SUCH_ACCOUNT "the account does not exist there or takes no tokens"

enum {
    SSH_ANSWER_BYTES = 1023,
    SSH_PART_BYTES = 1000, /* leaves room for "K/N:"; each part costs a round trip */
};

/* The fields of login_encode(). */
enum login_tag {
    TAG_KIND,
    TAG_FIRST_PROMPT,
    TAG_TOKEN,
    TAG_SENT,
    TAG_PARTS,
    TAG_IS_BOUND,
};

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
    const char *end = strstr(text, "] ");

    if (text_after(text, "[sudo: ") && end && end[2])
        return (struct prompt){.kind = PROMPT_SUDO_RS, .text = end + 2};
    return (struct prompt){.kind = PROMPT_SUDO, .text = text};
}

struct prompt prompt_read(const char *text, bool from_sudo)
{
    const struct prompt local = {.kind = PROMPT_LOCAL, .text = text};
    const char *space = strchr(text, ' ');

    if (from_sudo)
        return read_sudo_prompt(text);
    if (!space)
        return local;

    const char *word = text_slice(text, (size_t)(space - text));
    if (*word == '(') {
        const char *host = host_before(word, ")");

        if (host)
            return (struct prompt){.kind = PROMPT_INTERACTIVE, .host = host, .text = space + 1};
    } else if (text_is(space, " password: ")) {
        const char *host = host_before(word, "'s");

        if (host)
            return (struct prompt){.kind = PROMPT_PASSWORD, .host = host, .text = text};
    }
    return local;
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
    if (prompt->kind == PROMPT_SUDO)
        return !is_second_factor(prompt->text);
    return prompt->kind == PROMPT_PASSWORD;
}

static struct list parts_of(const struct login_progress *login)
{
    struct list whole = {0};

    if (login->kind == PROMPT_INTERACTIVE)
        return cli_split_token(login->token, SSH_PART_BYTES);
    if (login->kind != PROMPT_PASSWORD)
        return cli_split_token(login->token, SUDO_PART_BYTES);
    list_add(&whole, login->token);
    return whole;
}

static const char *asker_name(const struct prompt *prompt)
{
    if (prompt->kind == PROMPT_LOCAL)
        return "the command";
    return prompt->host ? prompt->host : "sudo";
}

const char *login_key(const struct process_info *asker, const struct prompt *prompt)
{
    return xformat("%d-%" PRId64 "-%s", asker->id, asker->started, prompt->host ? prompt->host : "");
}

bool login_is_over(const char *key)
{
    struct process_info asker = {0};
    char *rest;

    asker.id = (pid_t)strtol(key, &rest, 10);
    if (*rest == '-')
        asker.started = strtoll(rest + 1, NULL, 10);
    return asker.id <= 0 || !process_is_alive(&asker);
}

/* With `sudo -p` or passprompt_override, every prompt has the same text. Then the prompts can only be counted. */
static bool wants_next_part(const struct login_progress *login, const struct prompt *prompt)
{
    if (login->sent == login->parts || prompt->kind != login->kind)
        return false;
    return text_is(prompt->text, xformat(PART_PROMPT, (unsigned long)login->sent + 1, (unsigned long)login->parts)) ||
           (prompt->kind == PROMPT_SUDO && text_is(prompt->text, login->first_prompt));
}

static const char *next_part(struct login_progress *login)
{
    const char *part = parts_of(login).at[login->sent++];

    if (login->sent == login->parts)
        login->token = "";
    return part;
}

const char *login_start(struct login_progress *login, const struct prompt *prompt, const char *token)
{
    *login = (struct login_progress){
        .kind = prompt->kind, .first_prompt = prompt->text, .token = token, .is_bound = strchr(token, '~') != NULL};
    login->parts = parts_of(login).count;
    /* Warn now, because ssh may not ask again. The token is still sent, so that the host logs the cause. */
    if (prompt->kind == PROMPT_PASSWORD && strlen(token) > SSH_ANSWER_BYTES)
        cli_print(stderr,
                  "pam-k8s-oidc: warning: the token has %zu bytes, and ssh's password method cuts it at %d. A longer "
                  "token needs keyboard-interactive; set KbdInteractiveAuthentication yes on the server",
                  strlen(token), SSH_ANSWER_BYTES);
    return next_part(login);
}

enum login_result login_refuse_prompt(struct error *error, const struct prompt *prompt)
{
    error_set(error, REASON_UNAVAILABLE, "%s asks \"%.600s\", which is not a prompt for the token", asker_name(prompt),
              prompt->text);
    if (prompt->kind == PROMPT_LOCAL && strstr(prompt->text, "continue connecting (yes/no")) {
        error_set(error, REASON_UNAVAILABLE, "ssh asks whether to trust a host key: %.*s",
                  (int)strcspn(prompt->text, "\n"), prompt->text);
        error_advise(error, "add the key to known_hosts");
    } else if (prompt->kind == PROMPT_LOCAL && text_is(prompt->text, PASSWORD_PROMPT)) {
        error_advise(error, "ssh names the host that asks only from OpenSSH 8.5 on");
    }
    return LOGIN_OTHER_PROMPT;
}

/* A host gives no reason for a token that it cannot verify, or for an account that no role opens. */
static const char *advice_after_refusal(const struct login_progress *login, const struct prompt *prompt)
{
    const char *const hidden = "ssh's password method hides the host's reason, so ask its administrator";

    if (login->kind == PROMPT_PASSWORD && login->is_bound)
        return xformat("%s; the token is bound to the name %s, which the host must have in boundTo", hidden,
                       prompt->host);
    if (login->kind == PROMPT_PASSWORD)
        return hidden;
    /* After a token of several parts, the prompts for those have shown that the account exists. */
    if (prompt->host && login->parts == 1)
        return "if it has printed no reason, it does not know the token's issuer and audience, or " NO_SUCH_ACCOUNT;
    return "if it has printed no reason, it does not know the token's issuer and audience";
}

static bool asks_again(const struct login_progress *login, const struct prompt *prompt)
{
    if (prompt->kind == PROMPT_SUDO)
        return text_is(prompt->text, login->first_prompt);
    return prompt_may_start(prompt);
}

enum login_result login_continue(struct error *error, struct login_progress *login, const struct prompt *prompt,
                                 const char **answer)
{
    if (wants_next_part(login, prompt)) {
        *answer = next_part(login);
        return LOGIN_ANSWERED;
    }
    if (login->sent < login->parts) {
        error_set(error, REASON_TRUNCATED, "Permission denied: %s did not ask for part %zu of %zu of the token",
                  asker_name(prompt), login->sent + 1, login->parts);
        error_advise(error, "if it has printed no reason, " NO_SUCH_ACCOUNT);
        login->parts = login->sent;
        login->token = "";
        return LOGIN_FAILED;
    }
    if (!asks_again(login, prompt))
        return login_refuse_prompt(error, prompt);
    error_set(error, REASON_NO_ROLE, "%s asks again: it refused the token, or wants a password too",
              asker_name(prompt));
    error_advise(error, "%s", advice_after_refusal(login, prompt));
    return LOGIN_ASKED_AGAIN;
}

struct bytes login_encode(const struct login_progress *login)
{
    struct frame frame = {
        .field = {[TAG_FIRST_PROMPT] = bytes_of(login->first_prompt), [TAG_TOKEN] = bytes_of(login->token)}};

    frame_set_number(&frame, TAG_KIND, login->kind);
    frame_set_number(&frame, TAG_SENT, (int64_t)login->sent);
    frame_set_number(&frame, TAG_PARTS, (int64_t)login->parts);
    frame_set_flag(&frame, TAG_IS_BOUND, login->is_bound);
    return frame_bytes(&frame);
}

bool login_decode(struct bytes bytes, struct login_progress *out)
{
    struct frame frame;

    if (!frame_decode(bytes, &frame) || !frame.field[TAG_FIRST_PROMPT].data || !frame.field[TAG_TOKEN].data)
        return false;
    *out = (struct login_progress){.kind = (enum prompt_kind)frame_number(&frame, TAG_KIND),
                                   .first_prompt = frame.field[TAG_FIRST_PROMPT].data,
                                   .token = frame.field[TAG_TOKEN].data,
                                   .sent = (size_t)frame_number(&frame, TAG_SENT),
                                   .parts = (size_t)frame_number(&frame, TAG_PARTS),
                                   .is_bound = frame.field[TAG_IS_BOUND].data != NULL};
    return out->sent == out->parts || (out->sent < out->parts && out->parts == parts_of(out).count);
}
