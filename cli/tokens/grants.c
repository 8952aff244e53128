/* Getting the first tokens of a sign-in from the provider, by a browser or by the device grant. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/tokens/sign_in.h"
#include "common/oidc/device_grant.h"
#include "common/util/text.h"

#ifdef __APPLE__
#define DESKTOP_OPENER "open"
#else
#define DESKTOP_OPENER "xdg-open"
#endif

/* The shell gets the link in a variable, so it never reads it as code. */
#define LINK_VARIABLE "PAM_K8S_OIDC_LINK"
#define LINK "\"$" LINK_VARIABLE "\""

enum {
    STATE_BYTES = 32,
    DEVICE_LIMIT_MS = 30 * 60 * 1000
};

/* An entry of $BROWSER is a program's path, which may have spaces, or a command, which may have %s for the link. */
static const char *shell_command(const char *entry)
{
    static const char *const marks[] = {"'%s'", "\"%s\"", "%s"};

    if (*entry == '/' && !strchr(entry, '\'') && access(entry, X_OK) == 0)
        return xformat("'%s' " LINK, entry);
    for (size_t i = 0; i < COUNT(marks); i++) {
        const char *mark = strstr(entry, marks[i]);

        if (mark)
            return xformat("%s" LINK "%s", text_slice(entry, (size_t)(mark - entry)), mark + strlen(marks[i]));
    }
    return xformat("%s " LINK, entry);
}

/* Uses $BROWSER, or the desktop's browser. It does not wait, and does not fail if there is no browser. */
static void browser_open(const char *link)
{
    const char *chosen = getenv("BROWSER");
    struct list commands = text_split(chosen && *chosen ? chosen : DESKTOP_OPENER, ":");

    for (size_t i = 0; i < commands.count; i++)
        commands.at[i] = shell_command(commands.at[i]);
    if (fork() != 0)
        return;

    /* A browser may stay for days. It must not hold our terminal or pipes, or end with our Ctrl-C. */
    int null = open("/dev/null", O_RDWR);
    setsid();
    for (int fd = 0; null >= 0 && fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    setenv(LINK_VARIABLE, link, 1);
    execl("/bin/sh", "sh", "-c", list_join(&commands, " || "), (char *)NULL);
    _exit(127);
}

/* Without a list in the profile: those of the usual scopes that the provider offers. */
static struct list first_scopes(const struct sign_in_attempt *attempt)
{
    static const char *const usual[] = {"email", "profile", "groups", "offline_access"};
    const struct list *chosen = &attempt->profile->scopes;
    struct list all = text_split(list_join(chosen, " "), " "), offered = {0};

    json_to_list(json_object_get(attempt->issuer.discovery, "scopes_supported"), &offered);
    for (size_t i = 0; i < COUNT(usual) && !chosen->count; i++)
        if (list_has(&offered, usual[i]))
            list_add(&all, usual[i]);
    if (!chosen->count && !offered.count)
        list_add(&all, "email");
    if (!list_has(&all, "openid"))
        list_add(&all, "openid");
    return all;
}

/* A provider may list these two, and yet deny them to a client or a person. */
static struct list fewer_scopes(const struct list *scopes)
{
    struct list fewer = {0};

    FOR_EACH (const char *scope, scopes)
        if (!text_is(scope, "groups") && !text_is(scope, "offline_access"))
            list_add(&fewer, scope);
    return fewer;
}

static const char *scope_text(const struct sign_in_attempt *attempt)
{
    return list_join(&attempt->scopes, " ");
}

static bool is_entra(const char *issuer_url)
{
    static const void *hosts[] = {"login.microsoftonline.*", "login.partner.microsoftonline.cn", "*.windows.net",
                                  "*.chinacloudapi.cn", "*.ciamlogin.com"};
    const char *host = text_after(issuer_url, "https://");

    return hosts_include(&(struct list){.at = hosts, .count = COUNT(hosts)}, text_slice(host, strcspn(host, ":/")));
}

/* What else a provider needs before it gives a refresh token (OpenID Connect Core, 11). Google has its own word. */
static const char *offline_fields(const struct sign_in_attempt *attempt)
{
    if (text_is(attempt->profile->issuer_url, GOOGLE_ISSUER))
        return "&access_type=offline&prompt=consent";
    if (is_entra(attempt->profile->issuer_url)) /* it would ask for an administrator's approval */
        return "";
    if (list_has(&attempt->scopes, "offline_access"))
        return "&prompt=consent";
    return "";
}

static bool check_redirect(struct error *error, struct sign_in_attempt *attempt, const struct redirect *redirect)
{
    if (redirect->issuer && !text_is(redirect->issuer, attempt->profile->issuer_url)) /* RFC 9207 */
        return FAIL(error, REASON_UNAVAILABLE, "the redirect's \"iss\" is not the profile's issuerUrl");
    attempt->refusal = redirect->error;
    if (redirect->error)
        return FAIL(error, REASON_NO_ROLE, "the provider refused the sign-in: %.100s: %.500s", redirect->error,
                    redirect->description ? redirect->description : "no reason given");
    return true;
}

static void note_failure(struct error *error, struct sign_in_attempt *attempt, const struct reply *reply)
{
    attempt->refusal = oauth_error(reply);
    issuer_explain_outage(error, reply);
}

/* A provider that dislikes the client, the redirect or a scope often shows a page, and never comes back. */
static void show_link(const struct sign_in_attempt *attempt, const char *link, const char *redirect_url)
{
    cli_print(stderr, "Sign in with your browser. If it does not open, use this link:");
    cli_print(stderr, "%s", link);
    if (isatty(STDIN_FILENO))
        cli_print(stderr, "A browser on another machine ends at a page that does not load. Paste that page's address "
                          "here, and nowhere else.");
    cli_print(stderr, "If the provider shows an error, press Ctrl-C and check that it allows these:");
    cli_print(stderr, "  client    %s (--client-id)", attempt->profile->client_id);
    cli_print(stderr, "  redirect  %s (--redirect-url)", redirect_url);
    cli_print(stderr, "  scopes    %s (--scope)", scope_text(attempt));
}

static const json_t *by_browser(struct error *error, struct sign_in_attempt *attempt, const char *nonce)
{
    const char *endpoint = oauth_endpoint(error, attempt->issuer.discovery, "authorization_endpoint");
    const char *state = base64url_random(STATE_BYTES), *verifier = NULL;
    struct listener listener;
    struct redirect redirect;
    struct reply reply;

    if (!endpoint)
        return NULL;

    const char *challenge = oauth_pkce(error, &verifier);
    if (!challenge || !redirect_listen(error, attempt->profile->redirect_url, &listener))
        return NULL;

    const char separator = strchr(endpoint, '?') ? '&' : '?';
    const char *back = text_form_encode(listener.url);
    const char *link = xformat("%s%cresponse_type=code&client_id=%s&redirect_uri=%s&scope=%s&state=%s&nonce=%s"
                               "&code_challenge=%s&code_challenge_method=S256%s",
                               endpoint, separator, text_form_encode(attempt->profile->client_id), back,
                               text_form_encode(scope_text(attempt)), state, nonce, challenge, offline_fields(attempt));
    show_link(attempt, link, listener.url);
    browser_open(link);
    if (!redirect_wait(error, &listener, state, &redirect) || !check_redirect(error, attempt, &redirect))
        return NULL;

    const char *fields = xformat("grant_type=authorization_code&code=%s&redirect_uri=%s&code_verifier=%s",
                                 text_form_encode(redirect.code), back, verifier);
    const struct deadline deadline = deadline_after(ISSUER_TIMEOUT_MS);
    const json_t *tokens = issuer_ask(error, &attempt->issuer, &deadline, fields, redirect.code, &reply);
    if (!tokens)
        note_failure(error, attempt, &reply);
    return tokens;
}

static const json_t *by_device(struct error *error, struct sign_in_attempt *attempt)
{
    const char *endpoint = oauth_endpoint(error, attempt->issuer.discovery, "device_authorization_endpoint");
    struct device_grant device = {.client = attempt->issuer.client,
                                  .timeout_ms = ISSUER_TIMEOUT_MS,
                                  .token_url = attempt->issuer.token_url,
                                  .reply = {.body = bytes_of("")}};
    const json_t *tokens = NULL;

    if (endpoint && device_ask(error, endpoint, text_form_encode(scope_text(attempt)), &device)) {
        cli_print(stderr, "Open this link on any device: %s", device.link);
        cli_print(stderr, "The code is: %s", device.user_code);
        tokens = device_wait_for(error, &device, DEVICE_LIMIT_MS);
    }
    if (!tokens)
        note_failure(error, attempt, &device.reply);
    return tokens;
}

static const json_t *try_once(struct error *error, struct sign_in_attempt *attempt, const char *nonce)
{
    attempt->refusal = NULL;
    if (nonce)
        return by_browser(error, attempt, nonce);
    return by_device(error, attempt);
}

/* Keycloak says not_allowed, at the code exchange, to a person who lacks the role offline_access. */
static bool refused_scopes(const struct sign_in_attempt *attempt)
{
    return text_is(attempt->refusal, "invalid_scope") || text_is(attempt->refusal, "not_allowed");
}

/* To a missing secret, Keycloak says unauthorized_client, and Google says invalid_request. */
static bool refused_client(const struct error *error, const struct sign_in_attempt *attempt)
{
    if (text_is(attempt->refusal, "invalid_request"))
        return strstr(error->detail, "client_secret") != NULL;
    return text_is(attempt->refusal, "invalid_client") || text_is(attempt->refusal, "unauthorized_client");
}

static void advise_option(struct error *error, const struct sign_in_attempt *attempt)
{
    const struct profile *profile = attempt->profile;

    if (refused_scopes(attempt))
        error_advise(error, "login asked for the scopes \"%s\", so give others with --scope", scope_text(attempt));
    else if (refused_client(error, attempt) && profile->client_secret_file)
        error_advise(error,
                     "login sent the client id \"%s\" and the secret in %s, so check --client-id and "
                     "--client-secret-file",
                     profile->client_id, profile->client_secret_file);
    else if (refused_client(error, attempt))
        error_advise(error,
                     "login sent the client id \"%s\" and no secret, so check --client-id, and add "
                     "--client-secret-file if the client has a secret",
                     profile->client_id);
}

const json_t *grant_tokens(struct error *error, struct sign_in_attempt *attempt, const char *nonce)
{
    if (!attempt->scopes.count)
        attempt->scopes = first_scopes(attempt);

    const struct list fewer = fewer_scopes(&attempt->scopes);
    bool has_second_try = !attempt->profile->scopes.count && fewer.count < attempt->scopes.count;
    const json_t *tokens = try_once(error, attempt, nonce);
    if (!tokens && has_second_try && refused_scopes(attempt)) {
        cli_fail(error, EXIT_NO);
        cli_print(stderr,
                  "Trying once more, without the scopes groups and offline_access. To skip the first try from "
                  "now on, run login with: --scope %s",
                  list_join(&fewer, " --scope "));
        attempt->scopes = fewer;
        tokens = try_once(error, attempt, nonce);
    }
    if (!tokens)
        advise_option(error, attempt);
    return tokens;
}
