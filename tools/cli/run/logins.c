#include "tools/cli/run/logins.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/token/answer.h"
#include "common/token/token.h"
#include "tools/cli/cli.h"

enum {
    SSH_ANSWER_BYTES = 1023
};

struct login {
    struct login *next;
    struct job job; /* owns what follows */
    struct process asker;
    const char *host; /* or "sudo" */
    enum prompt_kind kind;
    const char *first_prompt;
    struct list parts;
    size_t sent;
};

static const char *host_of(const struct prompt *prompt)
{
    return prompt->host ? prompt->host : "sudo";
}

static void remove_login(struct login **link)
{
    struct login *login = *link;

    *link = login->next;
    job_finish(&login->job);
    free(login);
}

void logins_forget(struct logins *logins)
{
    while (logins->first)
        remove_login(&logins->first);
}

/* Also drops the logins of processes that have ended. */
static struct login *find_login(struct job *job, struct logins *logins, pid_t asker, const struct prompt *prompt)
{
    struct login *found = NULL;

    for (struct login **link = &logins->first; *link;) {
        struct login *login = *link;

        if (!process_is_alive(job, &login->asker) && !job->starved) {
            remove_login(link);
            continue;
        }
        if (login->asker.id == asker && text_is(login->host, host_of(prompt)) &&
            (login->kind == PROMPT_SUDO) == (prompt->kind == PROMPT_SUDO))
            found = login;
        link = &login->next;
    }
    return found;
}

/* sudo is no host: it is root on this machine, which can read the token anyway. */
static bool admit_host(struct job *job, struct logins *logins, const char *host)
{
    if (!host)
        return true;
    if (logins->hosts.count == 0)
        return list_add(logins->job, &logins->hosts, job_format(logins->job, "%s", host)) || STARVE(job);
    for (size_t i = 0; i < logins->hosts.count; i++)
        if (strcasecmp(logins->hosts.at[i], host) == 0)
            return true;
    job_fail(job, REASON_CONFIG, "%s asks for a password, but the token is only for %s", host,
             list_join(job, &logins->hosts, ", "));
    return ADVISE(job, "name each host that may have it with --host");
}

static const char *find_flaw(struct job *job, const struct prompt *prompt, const char *token)
{
    struct token parsed;

    if (prompt->kind == PROMPT_PASSWORD && strlen(token) > SSH_ANSWER_BYTES)
        return job_format(job,
                          "the token has %zu bytes, and ssh's password method cuts it at %d; a longer one needs "
                          "keyboard-interactive, so set KbdInteractiveAuthentication yes on the server",
                          strlen(token), SSH_ANSWER_BYTES);
    if (token_parse(job, token, &parsed) && token_has_expired(&parsed, clock_wall_ms() / 1000))
        return job_format(job, "the token expired at %s", clock_format(job, parsed.expires.seconds));
    return NULL;
}

static struct login *start_login(struct job *job, struct logins *logins, const struct process *asker,
                                 const struct prompt *prompt)
{
    const char *token = supply_token(job, logins->supply);
    struct login *login = token ? malloc(sizeof(*login)) : NULL;

    if (!login) {
        if (token)
            job_starve(job);
        return NULL;
    }
    *login = (struct login){.next = logins->first, .asker = *asker, .kind = prompt->kind};
    logins->first = login;

    struct job *own = &login->job;
    const char *flaw = find_flaw(job, prompt, token);
    job_start(own);
    login->host = job_format(own, "%s", host_of(prompt));
    login->first_prompt = job_format(own, "%s", prompt->text);
    if (prompt->kind == PROMPT_PASSWORD)
        list_add(own, &login->parts, job_format(own, "%s", token));
    else
        answer_split(own, token, &login->parts);
    /* Now, since ssh may not ask again. The token is still sent, so that the host's log has the cause. */
    if (flaw)
        cli_print(job, stderr, "pam-k8s-oidc: warning: %s", flaw);
    if (!own->starved)
        return login;
    remove_login(&logins->first);
    job_starve(job);
    return NULL;
}

/* `sudo -p` and passprompt_override put one text in place of every prompt, so there only counting is left. */
static bool wants_next_part(struct job *job, const struct login *login, const struct prompt *prompt)
{
    if (login->sent == login->parts.count || prompt->kind != login->kind)
        return false;
    return text_is(prompt->text, job_format(job, PART_PROMPT "%zu/%zu: ", login->sent + 1, login->parts.count)) ||
           (prompt->kind == PROMPT_SUDO && text_is(prompt->text, login->first_prompt));
}

static enum ruling send_part(struct job *job, struct login *login, const char **answer)
{
    char *part = (char *)login->parts.at[login->sent++];

    *answer = job_format(job, "%s", part);
    explicit_bzero(part, strlen(part));
    return job->starved ? RULING_FAILED : RULING_ANSWER;
}

static enum ruling not_ours(struct job *job, const struct prompt *prompt)
{
    job_fail(job, REASON_UNAVAILABLE, "%s asks \"%.600s\", which is not a prompt for the token",
             prompt->kind == PROMPT_LOCAL ? "the command" : host_of(prompt), prompt->text);
    if (prompt->kind == PROMPT_LOCAL && strstr(prompt->text, "continue connecting (yes/no")) {
        job_fail(job, REASON_UNAVAILABLE, "ssh asks whether to trust a host key: %.*s",
                 (int)strcspn(prompt->text, "\n"), prompt->text);
        job_advise(job, "add the key to known_hosts");
    } else if (prompt->kind == PROMPT_LOCAL && text_is(prompt->text, "Password: ")) {
        job_advise(job, "ssh names the host that asks only from OpenSSH 8.5 on");
    }
    return RULING_NOT_OURS;
}

static enum ruling continue_login(struct job *job, struct login *login, const struct prompt *prompt,
                                  const char **answer)
{
    bool again = prompt->kind == PROMPT_SUDO ? text_is(prompt->text, login->first_prompt) : prompt_may_start(prompt);

    if (wants_next_part(job, login, prompt))
        return send_part(job, login, answer);
    if (login->sent < login->parts.count) {
        job_fail(job, REASON_TRUNCATED, "Permission denied: %s did not ask for part %zu of %zu of the token",
                 login->host, login->sent + 1, login->parts.count);
        job_advise(job,
                   "the account does not exist or may not log in there, or pam_k8s_oidc is not first in its PAM stack");
        login->parts.count = login->sent;
        return RULING_FAILED;
    }
    if (!again)
        return not_ours(job, prompt);
    job_fail(job, REASON_NO_ROLE, "%s asks again: it refused the token (its log says why), or wants a password too",
             login->host);
    return RULING_ASKED_AGAIN;
}

enum ruling logins_answer(struct job *job, struct logins *logins, const struct process *asker,
                          const struct prompt *prompt, const char **answer)
{
    struct login *login = prompt->kind == PROMPT_LOCAL ? NULL : find_login(job, logins, asker->id, prompt);

    if (job->starved)
        return RULING_FAILED;
    if (login)
        return continue_login(job, login, prompt, answer);
    if (!prompt_may_start(prompt))
        return not_ours(job, prompt);
    if (!admit_host(job, logins, prompt->host))
        return RULING_NOT_OURS;
    login = start_login(job, logins, asker, prompt);
    return login ? send_part(job, login, answer) : RULING_FAILED;
}
