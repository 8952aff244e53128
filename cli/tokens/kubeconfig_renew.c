/* kubectl's `oidc` auth-provider: an id-token in the kubeconfig, renewed with the refresh-token beside it. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/tokens/issuer.h"
#include "cli/tokens/kubeconfig.h"
#include "common/nolibs/clock.h"
#include "common/util/text.h"
#include "common/util/yaml_schema.h"

enum {
    SAVE_MS = 2 * 1000, /* for another program to finish writing */
    SAVE_POLL_MS = 50,
    STALE_LOCK_MS = ISSUER_TIMEOUT_MS + SAVE_MS + 3 * 1000,
    SPARE_BYTES = 32 * 1024, /* for longer tokens */
};

enum save_result {
    SAVE_DONE,
    SAVE_TOKEN_GONE, /* another program has taken the spent token out of the file, or has broken it */
    SAVE_FAILED,
};

struct auth_provider {
    const struct node *node;
    const char *issuer_url, *client_id, *client_secret, *ca_file, *ca_data;
    const char *id_token, *refresh_token;
};

#define PROVIDER(member) .offset = offsetof(struct auth_provider, member)

static const struct field provider_fields[] = {
    {"idp-issuer-url", FIELD_URL, PROVIDER(issuer_url), .flags = REQUIRED},
    {"client-id", FIELD_TEXT, PROVIDER(client_id), .flags = REQUIRED},
    {"client-secret", FIELD_ANY_TEXT, PROVIDER(client_secret)},
    /* From the working directory, as in kubectl. */
    {"idp-certificate-authority", FIELD_TEXT, PROVIDER(ca_file)},
    {"idp-certificate-authority-data", FIELD_BASE64, PROVIDER(ca_data)},
    {ID_TOKEN_KEY, FIELD_ANY_TEXT, PROVIDER(id_token)},
    {REFRESH_TOKEN_KEY, FIELD_ANY_TEXT, PROVIDER(refresh_token)},
    {0},
};

static const struct schema provider_schema = {
    .what = "the oidc auth-provider", .size = sizeof(struct auth_provider), .fields = provider_fields, .foreign = true};

bool auth_provider_is_set(const struct kube_context *context)
{
    const struct node *provider = tree_get(context->user->node, "auth-provider");

    return provider && provider->kind != NODE_NULL;
}

static bool is_fresh(const char *token)
{
    struct token parsed;

    return token && token_parse(IGNORE_ERROR, token, &parsed) &&
           !token_has_expired(&parsed, clock_wall_ms() / 1000 + FRESH_SECONDS);
}

static const struct auth_provider *read_provider(struct error *error, const struct kube_context *context)
{
    const struct node *user = context->user->node, *settings = auth_provider_settings(user);

    if (settings && text_is(tree_text(tree_get(user, "auth-provider"), "name"), "oidc"))
        return schema_read(error, &provider_schema, settings);
    tree_fail(error, tree_place(user, "auth-provider"),
              "an auth-provider needs \"name: oidc\" and a config; use an exec plugin for any other");
    return NULL;
}

static bool can_renew(struct error *error, const struct auth_provider *provider)
{
    if (provider->refresh_token)
        return true;
    return TREE_FAIL(
        error, tree_place(provider->node, ID_TOKEN_KEY),
        "the id-token is missing or has expired, and there is no refresh-token; sign in to the provider again");
}

/* Both requests share one deadline, so that other programs do not take our lock for a stale one. */
static enum refresh_result refresh(struct error *error, const struct auth_provider *provider,
                                   struct oidc_tokens *tokens)
{
    const struct deadline deadline = deadline_with_retry(ISSUER_TIMEOUT_MS, RETRY_429_AND_5XX);
    struct issuer_settings settings = {
        .url = provider->issuer_url,
        .url_key = "idp-issuer-url",
        .ignores_final_slash = true,
        .client_id = provider->client_id,
        .client_secret = provider->client_secret,
        .connection = {.ca = provider->ca_data},
    };
    struct issuer issuer;
    struct reply reply;

    if (!provider->ca_data && provider->ca_file) {
        settings.connection.ca = https_read_ca(error, file_open_any, provider->ca_file);
        if (!settings.connection.ca)
            return REFRESH_FAILED;
    }
    if (!issuer_discover(error, &settings, &deadline, &issuer, &reply))
        return REFRESH_FAILED;

    enum refresh_result result = issuer_refresh(error, &issuer, &deadline, tokens, &reply);
    const char *code = oauth_error(&reply);
    if (text_is(code, "invalid_client") || text_is(code, "unauthorized_client"))
        error_advise(error, "check client-id and client-secret in the kubeconfig");
    else if (result == REFRESH_BAD_ID_TOKEN || reply.status == 400)
        error_advise(error, "sign in to the provider again, and put the new tokens in the kubeconfig");
    else if (result == REFRESH_NO_ID_TOKEN)
        error_advise(error, "some providers send none with a refresh. Sign in to the provider again, or use an exec "
                            "plugin or --token-command");
    return result;
}

/* Writes a new file that only this user can read, whatever default ACL its directory has. Returns its path. */
static const char *write_private_file(const char *prefix, const char *purpose, const char *text)
{
    char *path = (char *)xformat("%s.%s-XXXXXX", prefix, purpose);
    int fd = mkostemp(path, O_CLOEXEC);

    if (fd < 0)
        return NULL;

    bool ok = bytes_write(fd, bytes_of(text)) && fsync(fd) == 0;
    close(fd);
    if (ok)
        return path;
    unlink(path);
    return NULL;
}

static enum save_result save_once(struct error *error, struct kubeconfig_lock *file, const struct renewal *renewal,
                                  bool even_if_open)
{
    struct bytes content;

    if (!kubeconfig_reread(error, file, even_if_open, &content))
        return SAVE_FAILED;

    const char *text = kubeconfig_with_tokens(error, file->path, content, renewal);
    if (!text)
        return SAVE_TOKEN_GONE;
    if (!kubeconfig_reserve(error, file, strlen(text)))
        return SAVE_FAILED;

    /* A power cut can damage a file that is written in place. Then this copy is left. */
    const char *copy = write_private_file(file->path, "copy", text);
    bool is_written = kubeconfig_write(error, file, bytes_of(text));
    if (copy)
        unlink(copy);
    return is_written ? SAVE_DONE : SAVE_FAILED;
}

/* Changes the file as it is now. A program that takes no lock may have written it, or may be writing it. */
static enum save_result save(struct error *error, struct kubeconfig_lock *file, const struct renewal *renewal)
{
    for (int64_t end = clock_steady_ms() + SAVE_MS;; clock_sleep_ms(SAVE_POLL_MS)) {
        bool last_try = clock_steady_ms() > end;
        enum save_result result = save_once(error, file, renewal, last_try);

        kubeconfig_end_lease(file);
        if (result == SAVE_DONE || last_try)
            return result;
    }
}

/* For when save() fails. The provider may have revoked the old refresh-token, so the new one must not be lost. */
static void save_token_elsewhere(struct error *error, const char *kubeconfig, const struct renewal *renewal)
{
    if (text_is(renewal->tokens.refresh_token, renewal->spent))
        return;

    const char *line = xformat("%s\n", renewal->tokens.refresh_token);
    const char *path = write_private_file(kubeconfig, REFRESH_TOKEN_KEY, line);
    if (!path)
        path = write_private_file(P_tmpdir "/pam-k8s-oidc", REFRESH_TOKEN_KEY, line);
    if (path)
        error_advise(
            error,
            "the new refresh-token is in %s. Copy it to the kubeconfig if it is needed there, then remove that file",
            path);
    else
        error_advise(error, "no other file could be written, so sign in to the provider again");
}

/* Fails if the spent refresh-token is still in the file, because the next login would send it again. */
static bool save_or_rescue(struct error *error, struct kubeconfig_lock *file, const struct renewal *renewal)
{
    struct error failure = {0};
    enum save_result result = save(&failure, file, renewal);

    if (result == SAVE_DONE)
        return true;
    save_token_elsewhere(&failure, file->path, renewal);
    if (result == SAVE_FAILED) {
        *error = failure;
        return false;
    }
    cli_print(stderr, "pam-k8s-oidc: the new tokens were not saved: %s", error_message(&failure));
    return true;
}

/* Reads the file again, since whoever held the lock before may have renewed the token. */
static const char *renew_under_lock(struct error *error, struct kubeconfig_lock *file, const char *context_name)
{
    struct kube_context context;
    struct bytes content;

    if (!kubeconfig_reread(error, file, true, &content))
        return NULL;
    kubeconfig_end_lease(file);

    const void *root = tree_parse(error, file->path, content);
    if (!root || !kubeconfig_select(error, &(struct list){.at = &root, .count = 1}, context_name, &context))
        return NULL;

    const struct auth_provider *provider = read_provider(error, &context);
    if (!provider)
        return NULL;
    if (is_fresh(provider->id_token))
        return provider->id_token;
    /* A provider may take each refresh-token only once, so first check that its successor can be saved. */
    if (!can_renew(error, provider) || !kubeconfig_reserve(error, file, content.size + SPARE_BYTES))
        return NULL;

    struct oidc_tokens tokens = {.id_token = provider->id_token, .refresh_token = provider->refresh_token};
    enum refresh_result result = refresh(error, provider, &tokens);
    if (result == REFRESH_FAILED)
        return NULL;

    struct renewal renewal = {.user = tree_text(context.node, "user"),
                              .spent = provider->refresh_token,
                              .tokens = {.refresh_token = tokens.refresh_token}};
    if (result == REFRESH_DONE)
        renewal.tokens.id_token = tokens.id_token;
    if (!save_or_rescue(error, file, &renewal))
        return NULL;
    return renewal.tokens.id_token;
}

const char *auth_provider_token(struct error *error, const struct kube_context *context)
{
    const struct auth_provider *provider = read_provider(error, context);
    const char *token = NULL;
    struct kubeconfig_lock file;

    if (!provider)
        return NULL;
    if (is_fresh(provider->id_token))
        return provider->id_token;
    if (!can_renew(error, provider))
        return NULL;
    if (kubeconfig_lock(error, context->user->node->file, STALE_LOCK_MS, &file)) {
        token = renew_under_lock(error, &file, context->name);
        kubeconfig_unlock(&file);
    }
    if (!token)
        error_prefix(error, "cannot renew the id-token");
    return token;
}
