/*
 * This program as the askpass of ssh or sudo. Under `run` it decides nothing, and asks that process what to do. Under
 * `env` it is on its own: it reads the profiles, and keeps each login in a file.
 */
#include "cli/askpass/askpass.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/tokens/profile.h"
#include "cli/tokens/token_source.h"
#include "cli/tokens/user_askpass.h"
#include "common/nolibs/bounds.h"
#include "common/nolibs/clock.h"
#include "common/util/file.h"
#include "common/util/text.h"

/*
 * Under `env`, each prompt starts a new process. So a login is kept in a file that only its user can read, in
 * XDG_RUNTIME_DIR if there is one. The token is there only until its last part has been sent.
 */

#define SWEPT ".swept" /* its time is that of the latest sweep */

#ifdef __linux__
#define SHARED_MEMORY "/dev/shm"
#else
#define SHARED_MEMORY "/tmp"
#endif

enum {
    SWEEP_MS = 5 * 1000,
    LONGEST_LOGIN_MS = 5 * 60 * 1000, /* only age shows that a login is over: its ssh may be on another machine */
};

/* The directories for login files, best first. The last is for a home that is full or read-only. */
static struct list directories(void)
{
    const char *runtime = getenv("XDG_RUNTIME_DIR"), *state = xdg_state_directory(IGNORE_ERROR);
    struct list paths = {0};
    struct stat status;

    /* The runtime directory goes at logout, and a detached process may still have the variable. */
    if (runtime && *runtime == '/' && stat(runtime, &status) == 0 && status.st_uid == geteuid())
        list_add(&paths, xformat("%s/pam-k8s-oidc/logins", runtime));
    else if (state)
        list_add(&paths, xformat("%s/logins", state));
    list_add(&paths, xformat(SHARED_MEMORY "/pam-k8s-oidc-%u", (unsigned)geteuid()));
    return paths;
}

/* It follows no link: another user could make one in /dev/shm, and sweep() would empty its target. */
static int open_directory(struct error *error, const char *path)
{
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (directory < 0) {
        error_set(error, REASON_CONFIG, "cannot open the directory %s: %s", path, strerror(errno));
        return -1;
    }
    if (fstat(directory, &status) == 0 && status.st_uid == geteuid() && !(status.st_mode & (S_IRWXG | S_IRWXO)))
        return directory;
    close(directory);
    error_set(error, REASON_CONFIG, "others could read or write %s; remove it", path);
    return -1;
}

/* A host's name may hold anything. */
static const char *name_of(const char *key)
{
    return text_form_encode(key);
}

static bool is_younger(int directory, const char *name, int64_t age_ms)
{
    struct stat status;

    return fstatat(directory, name, &status, 0) == 0 && llabs(clock_wall_ms() - status.st_mtime * 1000) < age_ms;
}

/* Removes old login files. It does not run at each login, or N logins at once would cost N * N steps. */
static void sweep(int directory)
{
    if (is_younger(directory, SWEPT, SWEEP_MS))
        return;
    close(openat(directory, SWEPT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));

    DIR *listing = file_list(directory, ".");
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (*entry->d_name != '.' && !is_younger(directory, entry->d_name, LONGEST_LOGIN_MS))
            unlinkat(directory, entry->d_name, 0);
    closedir(listing);
}

static bool find_in(const char *path, const char *key, struct login_progress *out)
{
    int directory = open_directory(IGNORE_ERROR, path);
    struct bytes bytes;

    if (directory < 0)
        return false;
    sweep(directory);

    int fd = openat(directory, name_of(key), O_RDONLY | O_CLOEXEC);
    bool found = fd >= 0 && bytes_read(fd, MAX_FILE_BYTES, &bytes) && login_decode(bytes, out);
    if (fd >= 0)
        close(fd);
    close(directory);
    return found;
}

static bool login_file_find(const char *key, struct login_progress *out)
{
    const struct list paths = directories();

    FOR_EACH (const char *path, &paths)
        if (find_in(path, key, out))
            return true;
    return false;
}

/* Writes in place. That is safe, because one ssh shows one prompt at a time. */
static bool save_in(struct error *error, const char *path, const char *key, const struct login_progress *login)
{
    int made = xdg_open_directory(error, path);

    if (made < 0)
        return false;
    close(made);

    int directory = open_directory(error, path);
    if (directory < 0)
        return false;

    int fd = openat(directory, name_of(key), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool saved = fd >= 0 && fchmod(fd, 0600) == 0 && bytes_write(fd, login_encode(login));
    /* NFS reports a full disk only at the close. */
    if (fd >= 0 && close(fd) != 0)
        saved = false;
    if (!saved) {
        error_set(error, REASON_UNAVAILABLE, "cannot note the login in %s: %s", path, strerror(errno));
        unlinkat(directory, name_of(key), 0);
    }
    close(directory);
    return saved;
}

/* `key` is a login_key(). */
static bool login_file_save(struct error *error, const char *key, const struct login_progress *login)
{
    const struct list paths = directories();
    struct error failure; /* `error` may hold the cause of a refusal already */

    if (save_in(&failure, paths.at[0], key, login))
        return true;
    for (size_t i = 1; i < paths.count; i++)
        if (save_in(IGNORE_ERROR, paths.at[i], key, login))
            return true;
    *error = failure;
    return false;
}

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
    struct client_token client_token;
    struct subprocess worker;
    struct login_progress login;

    if (!profiles_load(error, &profiles))
        return LOGIN_FAILED;

    const struct profile *profile = profile_for_host(&profiles, prompt->host);
    if (!profile) {
        profiles_explain_miss(error, &profiles, prompt->host);
        return LOGIN_FAILED;
    }
    if (!token_worker_start(error, profile, prompt->host, NULL, &worker) ||
        !token_worker_finish(error, &worker, &client_token))
        return LOGIN_FAILED;

    const char *token = token_source_answer(error, &client_token, token_source_audience(prompt->host));
    if (!token)
        return LOGIN_FAILED;
    *answer = login_start(&login, prompt, token);
    if (!login_file_save(error, key, &login))
        return LOGIN_FAILED;
    return LOGIN_ANSWERED;
}

static enum login_result answer_from_profiles(struct error *error, const struct query *query, const char **answer)
{
    const struct prompt prompt = prompt_read(query->prompt, false);
    const char *key = login_key(&query->asker, &prompt);
    struct list profiles = {0};
    struct login_progress login;

    if (!prompt.host)
        return LOGIN_OTHER_PROMPT;
    if (!login_file_find(key, &login)) {
        if (!prompt_may_start(&prompt))
            return LOGIN_OTHER_PROMPT;
        return start_login(error, key, &prompt, answer);
    }

    enum login_result result = login_continue(error, &login, &prompt, answer);
    if (result == LOGIN_ASKED_AGAIN && profiles_load(IGNORE_ERROR, &profiles))
        token_source_note_refusal(error, profile_for_host(&profiles, prompt.host));
    if (!login_file_save(error, key, &login))
        return LOGIN_FAILED;
    return result;
}

/* Returns whether the user has answered. */
static bool ask_user(int terminal, const struct query *query)
{
    if (user_askpass_is_preferred(query))
        return user_askpass_run(query->prompt);
    return give(tty_prompt_ask_without_askpass(terminal, query)) == EXIT_YES;
}

static int answer_alone(int terminal, const struct query *query)
{
    const char *answer = NULL;
    struct error error;
    enum login_result result = answer_from_profiles(&error, query, &answer);

    if (result == LOGIN_ANSWERED)
        return give(answer);
    if (result == LOGIN_OTHER_PROMPT && user_askpass_is_preferred(query))
        user_askpass_exec(query->prompt);
    if (result == LOGIN_OTHER_PROMPT)
        return give(tty_prompt_ask_without_askpass(terminal, query));

    cli_fail(&error, EXIT_NO);
    if (ask_user(terminal, query))
        return EXIT_YES;
    /* As under `run`: ssh would go on to send empty passwords. */
    if (process_is_ssh(&query->asker))
        kill(query->asker.id, SIGTERM);
    return EXIT_NO;
}

int askpass(char **argv)
{
    int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC | O_NOCTTY);
    const struct query query = {.prompt = argv[1] ? argv[1] : "",
                                .from_sudo = text_after(argv[0], ASKPASS_FOR_SUDO "/") != NULL,
                                .has_terminal = terminal >= 0,
                                .asker = process_find(getppid())};
    const char *address = getenv(CHANNEL_VARIABLE);
    struct response response;
    struct error error = {.reason = REASON_UNAVAILABLE, .detail = "sudo gets a token only under: pam-k8s-oidc run"};

    cli_forbid_core_file();
    if (!query.from_sudo && tty_prompt_is_notice()) {
        if (!address && user_askpass_is_preferred(&query))
            user_askpass_exec(query.prompt);
        tty_prompt_show_notice(query.prompt);
        return EXIT_YES;
    }

    struct query untranslated = query;
    if (query.from_sudo)
        untranslated.prompt = prompt_untranslate(query.prompt);

    enum channel_result result = CHANNEL_CLOSED;
    if (address)
        result = channel_ask(&error, address, &untranslated, &response);
    if (result == CHANNEL_ANSWERED && response.kind == RESPONSE_TERMINAL)
        return give(tty_prompt_ask(terminal, &query));
    if (result == CHANNEL_ANSWERED)
        return give(response.text);

    /* An editor that `run` started may outlive it. The profiles then answer, if the shell has run `env`. */
    bool may_use_profiles = !address || getenv(USER_REQUIRE_VARIABLE);
    if (result == CHANNEL_CLOSED && may_use_profiles && !query.from_sudo)
        return answer_alone(terminal, &query);
    return cli_fail(&error, EXIT_CANNOT_TELL);
}
