/*
 * This program as the askpass of ssh or sudo. Under `run` it decides nothing, and asks that process what to do. Under
 * `env` it is on its own: it reads the profiles, and keeps each login in a file.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/askpass/login_file.h"
#include "cli/askpass/tty_prompt.h"
#include "cli/cli.h"
#include "cli/tokens/user_askpass.h"
#include "cli/tokens/worker.h"

bool askpass_is_called(int argc, char **argv)
{
    return argc > 0 && text_after(argv[0], ASKPASS_FOR_SSH "/");
}

static int give(const char *answer)
{
    if (!answer)
        return EXIT_NO;
    signal(SIGPIPE, SIG_IGN); /* ssh stops reading at its limit */
    bytes_write(STDOUT_FILENO, bytes_of(xformat("%s\n", answer)));
    return EXIT_YES;
}

/* A part is sent only after the file says so. Otherwise a refused token could be sent again and again. */
static enum login_result start_login(struct error *error, const char *key, const struct prompt *prompt,
                                     const char **answer)
{
    struct list profiles = {0};
    struct obtained obtained;
    struct worker worker;
    struct login login;

    if (!profiles_load(error, &profiles))
        return LOGIN_FAILED;

    const struct profile *profile = profile_for_host(&profiles, prompt->host);
    if (!profile) {
        profiles_explain_miss(error, &profiles, prompt->host);
        return LOGIN_FAILED;
    }
    if (!worker_start(error, profile, prompt->host, NULL, &worker) || !worker_finish(error, &worker, &obtained))
        return LOGIN_FAILED;

    const char *token = token_source_answer(error, &obtained, token_source_audience(prompt->host));
    if (!token)
        return LOGIN_FAILED;
    *answer = login_start(&login, prompt, token);
    return login_file_save(error, key, &login) ? LOGIN_ANSWERED : LOGIN_FAILED;
}

static enum login_result answer_from_profiles(struct error *error, const struct query *query, const char **answer)
{
    const struct prompt prompt = prompt_read(query->prompt, false);
    const char *key = login_key(&query->asker, &prompt);
    struct list profiles = {0};
    struct login login;

    if (!prompt.host)
        return LOGIN_OTHER_PROMPT;
    if (!login_file_find(key, &login))
        return prompt_may_start(&prompt) ? start_login(error, key, &prompt, answer) : LOGIN_OTHER_PROMPT;

    enum login_result result = login_continue(error, &login, &prompt, answer);
    if (result == LOGIN_ASKED_AGAIN && profiles_load(IGNORE_ERROR, &profiles))
        token_source_note_refusal(error, profile_for_host(&profiles, prompt.host));
    return login_file_save(error, key, &login) ? result : LOGIN_FAILED;
}

/* Returns whether they have answered. */
static bool ask_person(int terminal, const struct query *query)
{
    if (person_prefers_askpass(query))
        return person_run_askpass(query->prompt);
    return give(person_ask_directly(terminal, query)) == EXIT_YES;
}

static int answer_alone(int terminal, const struct query *query)
{
    const char *answer = NULL;
    struct error error;
    enum login_result result = answer_from_profiles(&error, query, &answer);

    if (result == LOGIN_ANSWERED)
        return give(answer);
    if (result == LOGIN_OTHER_PROMPT && person_prefers_askpass(query))
        person_become_askpass(query->prompt);
    if (result == LOGIN_OTHER_PROMPT)
        return give(person_ask_directly(terminal, query));

    cli_fail(&error, EXIT_NO);
    if (ask_person(terminal, query))
        return EXIT_YES;
    /* As under `run`: ssh would go on to send empty passwords. */
    if (process_is_ssh(&query->asker))
        kill(query->asker.id, SIGTERM);
    return EXIT_NO;
}

int askpass(char **argv)
{
    int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC | O_NOCTTY);
    const struct query query = {argv[1] ? argv[1] : "", text_after(argv[0], ASKPASS_FOR_SUDO "/") != NULL,
                                terminal >= 0, process_find(getppid())};
    const char *address = getenv(CHANNEL_VARIABLE);
    struct response response;
    struct error error = {REASON_UNAVAILABLE, "sudo gets a token only under: pam-k8s-oidc run"};

    cli_forbid_core_file();
    if (!query.from_sudo && person_is_only_told()) {
        if (!address && person_prefers_askpass(&query))
            person_become_askpass(query.prompt);
        person_tell(query.prompt);
        return EXIT_YES;
    }

    struct query untranslated = query;
    if (query.from_sudo)
        untranslated.prompt = prompt_untranslate(query.prompt);
    if (address && channel_ask(&error, address, &untranslated, &response)) {
        if (response.kind == RESPONSE_TERMINAL)
            return give(person_ask_on_terminal(terminal, &query));
        return give(response.kind == RESPONSE_ANSWER ? response.text : NULL);
    }
    /* An editor that `run` started may outlive it. */
    if ((!address || getenv(EARLIER_REQUIRE)) && !query.from_sudo)
        return answer_alone(terminal, &query);
    return cli_fail(&error, EXIT_CANNOT_TELL);
}
