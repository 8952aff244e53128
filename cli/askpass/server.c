/* The process of `run`: it answers each askpass, and keeps the logins and the tokens in memory. */
#include <openssl/crypto.h>
#include <search.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/askpass/askpass.h"
#include "cli/cli.h"
#include "cli/tokens/child.h"
#include "cli/tokens/token_source.h"
#include "common/nolibs/clock.h"
#include "common/oidc/token.h"

enum {
    MAX_ASKPASSES = 4096, /* at once; further ones wait their turn */
    SPARE_FILES = 64,
    FIRST_ASKPASS = 2, /* among the events: child_wait() has the first, and the listener the second */
};

/* An askpass that has connected. Its event is its connection until the query is read, and then its worker's pipe. */
struct askpass {
    int connection;
    struct query query;           /* its prompt is a heap_copy(); NULL until it is read */
    const struct profile *source; /* whose token it waits for */
    struct subprocess worker;     /* all zeroes if it waits for the worker of another askpass */
};

/* A token that further logins may use. */
struct reusable_token {
    const struct profile *source;
    struct bytes token;
    int64_t expires;
    bool is_being_fetched;
};

/* A row of the login table. The table is on the heap, because the arena is wiped after each prompt. */
struct login_entry {
    struct bytes key, login;
    struct login_entry *next;
};

static void *tree;
static struct login_entry *entries;
static size_t login_count, count_after_sweep;

static struct server_settings settings;
static const void *first_host;
static struct reusable_token *reusables; /* one for each profile */
static struct askpass askpasses[FIRST_ASKPASS + MAX_ASKPASSES];
static struct pollfd events[FIRST_ASKPASS + MAX_ASKPASSES];
static size_t event_count = FIRST_ASKPASS;

/* The copy has a NUL after it. */
static struct bytes heap_copy(struct bytes bytes)
{
    char *copy = calloc(1, bytes.size + 1);

    if (!copy)
        out_of_memory();
    return (struct bytes){.data = memcpy(copy, bytes.data, bytes.size), .size = bytes.size};
}

/* Wipes and frees a heap_copy(). Its data may be NULL. */
static void heap_wipe(struct bytes bytes)
{
    if (bytes.data)
        OPENSSL_cleanse((void *)bytes.data, bytes.size);
    free((void *)bytes.data);
}

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct login_entry *)a)->key.data, ((const struct login_entry *)b)->key.data);
}

static struct login_entry *find(const char *key)
{
    struct login_entry **found = tfind(&(struct login_entry){.key = bytes_of(key)}, &tree, compare);

    return found ? *found : NULL;
}

static void sweep(bool all)
{
    struct login_entry **link = &entries;

    while (*link) {
        struct login_entry *entry = *link;

        if (!all && !login_is_over(entry->key.data)) {
            link = &entry->next;
            continue;
        }
        *link = entry->next;
        tdelete(entry, &tree, compare);
        heap_wipe(entry->key);
        heap_wipe(entry->login);
        free(entry);
        login_count--;
    }
    count_after_sweep = login_count;
}

/* `key` is a login_key(). `out` is in the arena. */
static bool login_table_find(const char *key, struct login_progress *out)
{
    const struct login_entry *entry = find(key);

    if (!entry)
        return false;

    const char *copy = memcpy(xalloc(entry->login.size + 1), entry->login.data, entry->login.size);
    return login_decode((struct bytes){.data = copy, .size = entry->login.size}, out);
}

static struct login_entry *add(const char *key)
{
    /* A sweep looks at every process. Doing it only when their number has doubled keeps the cost linear. */
    if (login_count > 2 * count_after_sweep)
        sweep(false);

    struct login_entry *entry = malloc(sizeof(*entry));
    if (!entry)
        out_of_memory();
    *entry = (struct login_entry){.key = heap_copy(bytes_of(key)), .next = entries};
    entries = entry;
    login_count++;
    if (!tsearch(entry, &tree, compare))
        out_of_memory();
    return entry;
}

static void login_table_save(const char *key, const struct login_progress *login)
{
    struct login_entry *entry = find(key);

    if (!entry)
        entry = add(key);
    heap_wipe(entry->login);
    entry->login = heap_copy(login_encode(login));
}

static void login_table_clear(void)
{
    sweep(true);
}

static struct prompt prompt_of(const struct askpass *askpass)
{
    return prompt_read(askpass->query.prompt, askpass->query.from_sudo);
}

static struct response respond_without_token(struct error *error, const struct askpass *askpass,
                                             enum login_result result)
{
    const struct prompt prompt = prompt_of(askpass);

    if (result != LOGIN_FAILED && askpass->query.has_terminal) {
        /* Tell the user why the token was not enough. */
        if (result == LOGIN_ASKED_AGAIN || (prompt_may_start(&prompt) && prompt.host))
            cli_fail(error, EXIT_NO);
        return (struct response){.kind = RESPONSE_TERMINAL};
    }
    if (result == LOGIN_ASKED_AGAIN)
        error_prefix(error, "Permission denied, with no terminal to ask on");
    if (result == LOGIN_OTHER_PROMPT)
        error_prefix(error, "there is no terminal to ask on");
    cli_fail(error, EXIT_NO);

    /* Given no answer, ssh sends an empty one, up to six times. Each is a failed login on the server, or the
     * start of a browser sign-in that nobody sees. */
    if (prompt.host && process_is_ssh(&askpass->query.asker))
        child_stop_ssh(askpass->query.asker.id);
    return (struct response){.kind = RESPONSE_NONE};
}

static void finish(struct error *error, struct askpass *askpass, enum login_result result, const char *answer)
{
    struct response response = {.kind = RESPONSE_ANSWER, .text = answer};

    if (result != LOGIN_ANSWERED)
        response = respond_without_token(error, askpass, result);
    channel_respond(askpass->connection, response);
    heap_wipe(bytes_of(askpass->query.prompt));
    *askpass = (struct askpass){.connection = -1};
}

/* `client_token` is NULL if the source failed with `error`. Logins may share a token, so it is bound only here. */
static void start_login(struct error error, struct askpass *askpass, const struct client_token *client_token)
{
    const struct prompt prompt = prompt_of(askpass);
    const char *token = NULL;
    struct login_progress login;

    if (client_token)
        token = token_source_answer(&error, client_token, token_source_audience(prompt.host));
    if (!token) {
        finish(&error, askpass, LOGIN_FAILED, NULL);
        return;
    }

    const char *answer = login_start(&login, &prompt, token);
    login_table_save(login_key(&askpass->query.asker, &prompt), &login);
    finish(&error, askpass, LOGIN_ANSWERED, answer);
}

/* Without --host, the token is for the host in the command. A jump host asks before that one, and must not get it. */
static bool may_be_first_host(struct error *error, const char *host, const struct process_info *asker)
{
    enum ssh_depth depth = process_ssh_depth(asker->id, child_pid());

    if (depth == SSH_OUTERMOST)
        return true;
    if (depth == SSH_INNER)
        error_set(error, REASON_CONFIG, "%s asks for a password, but it is a jump host: another ssh started its ssh",
                  host);
    else
        error_set(error, REASON_CONFIG,
                  "%s asks for a password, and it may be a jump host: the parent of its ssh has ended, or /proc does "
                  "not show it",
                  host);
    return ADVISE(error, "name each host that may have the token with --host");
}

/* sudo has no host. With the options of `run` it is always allowed: root on this machine can read the token anyway. */
static const struct profile *source_for(const char *host)
{
    return profile_for_host(&settings.profiles, host ? host : "localhost");
}

static const struct profile *find_source(struct error *error, const char *host, const struct process_info *asker)
{
    const struct profile *source = source_for(host);

    if (host && settings.first_host_only && !first_host) {
        if (!may_be_first_host(error, host, asker))
            return NULL;
        first_host = heap_copy(bytes_of(host)).data;
        settings.hosts = (struct list){.at = &first_host, .count = 1};
    }
    if (host && settings.hosts.count && !hosts_include(&settings.hosts, host)) {
        error_set(error, REASON_CONFIG, "%s asks for a password, but the token is only for %s", host,
                  list_join(&settings.hosts, ", "));
        error_advise(error, "name each host that may have the token with --host");
        return NULL;
    }
    if (source && source->bound_client_id && !host) {
        error_set(error, REASON_CONFIG,
                  "sudo asks for a password, but the profile \"%s\" binds its tokens to ssh hosts", source->name);
        error_advise(error, "pipe pam-k8s-oidc token --audience URL through pam-k8s-oidc split to sudo -S");
        return NULL;
    }
    if (!source && host)
        profiles_explain_miss(error, &settings.profiles, host);
    else if (!source)
        error_set(error, REASON_CONFIG, "sudo asks for a password, but no profile has \"localhost\" among its hosts");
    return source;
}

static struct reusable_token *reusable_of(const struct profile *source)
{
    struct reusable_token *reusable = reusables;

    while (reusable->source != source)
        reusable++;
    return reusable;
}

static void keep_token(const struct profile *source, const struct client_token *client_token)
{
    struct reusable_token *reusable = reusable_of(source);

    heap_wipe(reusable->token);
    *reusable = (struct reusable_token){.source = source};
    if (client_token && client_token->is_reusable)
        *reusable = (struct reusable_token){
            .source = source, .token = heap_copy(bytes_of(client_token->token)), .expires = client_token->expires};
}

/* A token from a pipe stays in use even when it is old, because a pipe cannot be read again. */
static bool is_usable(const struct reusable_token *reusable)
{
    const char *path = reusable->source->token_file ? reusable->source->token_file : reusable->source->kubeconfig;
    struct stat status;

    if (!reusable->token.data)
        return false;
    if (clock_wall_ms() / 1000 + FRESH_SECONDS < reusable->expires)
        return true;
    return stat(path, &status) != 0 || !S_ISREG(status.st_mode);
}

static void close_listener(void)
{
    close(settings.channel.listener);
}

static void get_token(struct askpass *askpass, const struct profile *source)
{
    struct reusable_token *reusable = reusable_of(source);
    struct error error = {0};

    askpass->source = source;
    if (is_usable(reusable))
        start_login(error, askpass,
                    &(struct client_token){.token = reusable->token.data, .expires = reusable->expires});
    else if (reusable->is_being_fetched)
        return;
    else if (!token_worker_start(&error, source, prompt_of(askpass).host, close_listener, &askpass->worker))
        start_login(error, askpass, NULL);
    else /* A command or a file may give each login a token of its own, as single use needs. */
        reusable->is_being_fetched = source->kubeconfig || source->issuer_url;
}

static void take_query(struct askpass *askpass)
{
    const char *answer = NULL;
    struct error error = {0};
    struct login_progress login;

    if (!channel_read(&settings.channel, askpass->connection, &askpass->query)) {
        *askpass = (struct askpass){.connection = -1};
        return;
    }
    askpass->query.prompt = heap_copy(bytes_of(askpass->query.prompt)).data;

    const struct prompt prompt = prompt_of(askpass);
    const char *key = login_key(&askpass->query.asker, &prompt);
    if (prompt.kind != PROMPT_LOCAL && login_table_find(key, &login)) {
        enum login_result result = login_continue(&error, &login, &prompt, &answer);

        if (result == LOGIN_ASKED_AGAIN)
            token_source_note_refusal(&error, source_for(prompt.host));
        login_table_save(key, &login);
        finish(&error, askpass, result, answer);
        return;
    }
    if (!prompt_may_start(&prompt)) {
        finish(&error, askpass, login_refuse_prompt(&error, &prompt), NULL);
        return;
    }

    const struct profile *source = find_source(&error, prompt.host, &askpass->query.asker);
    if (source)
        get_token(askpass, source);
    else
        finish(&error, askpass, LOGIN_OTHER_PROMPT, NULL);
}

static void take_token(struct askpass *askpass)
{
    const struct profile *source = askpass->source;
    bool is_shared = reusable_of(source)->is_being_fetched;
    const struct client_token *client_token = NULL;
    struct client_token result;
    struct error error = {0};

    if (token_worker_finish(&error, &askpass->worker, &result))
        client_token = &result;
    keep_token(source, client_token);
    start_login(error, askpass, client_token);
    for (size_t i = FIRST_ASKPASS; is_shared && i < event_count; i++)
        if (askpasses[i].source == source)
            start_login(error, &askpasses[i], client_token);
}

static int event_of(const struct askpass *askpass)
{
    if (!askpass->source)
        return askpass->connection;
    if (askpass->worker.pid)
        return askpass->worker.fd;
    return -1;
}

/* Drops the askpasses that have been answered, and sets the events of the others. */
static void prepare_events(size_t limit)
{
    size_t waiting = FIRST_ASKPASS;

    for (size_t i = FIRST_ASKPASS; i < event_count; i++) {
        if (askpasses[i].connection < 0)
            continue;
        events[waiting] = (struct pollfd){.fd = event_of(&askpasses[i]), .events = POLLIN};
        askpasses[waiting++] = askpasses[i];
    }
    event_count = waiting;
    events[1] = (struct pollfd){.fd = -1, .events = POLLIN};
    if (event_count < FIRST_ASKPASS + limit)
        events[1].fd = settings.channel.listener;
}

/* Each round's memory is wiped and freed, so that a long run does not grow and keeps no old token. */
static void handle_events(void)
{
    const struct block *mark = arena_mark();

    for (size_t i = FIRST_ASKPASS; i < event_count; i++) {
        if (events[i].revents && askpasses[i].worker.pid)
            take_token(&askpasses[i]);
        else if (events[i].revents && askpasses[i].connection >= 0)
            take_query(&askpasses[i]);
    }
    if (events[1].revents)
        askpasses[event_count++] = (struct askpass){.connection = channel_accept(&settings.channel)};
    arena_release(mark);
}

/* Each askpass may need two files. */
static size_t most_askpasses(void)
{
    struct rlimit files = {0};

    getrlimit(RLIMIT_NOFILE, &files);
    if (files.rlim_cur >= SPARE_FILES + 2 * MAX_ASKPASSES)
        return MAX_ASKPASSES;
    if (files.rlim_cur > SPARE_FILES + 2)
        return (files.rlim_cur - SPARE_FILES) / 2;
    return 1;
}

void server_run(const struct server_settings *given)
{
    const size_t limit = most_askpasses();

    settings = *given;
    reusables = xalloc(settings.profiles.count * sizeof(*reusables));
    for (size_t i = 0; i < settings.profiles.count; i++)
        reusables[i].source = settings.profiles.at[i];
    keep_token(settings.profiles.at[0], &settings.initial);

    for (prepare_events(limit); child_wait(events, event_count); prepare_events(limit))
        handle_events();

    channel_close(&settings.channel);
    for (size_t i = FIRST_ASKPASS; i < event_count; i++)
        if (askpasses[i].worker.pid)
            token_worker_interrupt(&askpasses[i].worker);
    for (size_t i = FIRST_ASKPASS; i < event_count; i++)
        if (askpasses[i].worker.pid)
            token_worker_finish(IGNORE_ERROR, &askpasses[i].worker, &(struct client_token){0});
    login_table_clear();
}
