/* kubectl's `oidc` auth-provider: an id-token in the kubeconfig, renewed with the refresh-token beside it. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/tokens/kubeconfig.h"
#include "common/nolibs/clock.h"
#include "common/oidc/oauth.h"
#include "common/oidc/token.h"
#include "common/util/text.h"
#include "common/util/yaml_schema.h"

enum {
    TIMEOUT_MS = 15 * 1000,
    SAVE_MS = 2 * 1000, /* for another program to finish writing */
    SAVE_POLL_MS = 50,
    STALE_LOCK_MS = TIMEOUT_MS + SAVE_MS + 3 * 1000,
    SPARE_BYTES = 32 * 1024, /* for longer tokens */
};

struct provider {
    const struct node *node;
    const char *issuer_url, *client_id, *client_secret, *ca_file, *ca_data;
    const char *id_token, *refresh_token;
};

#define PROVIDER(member) .offset = offsetof(struct provider, member)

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
    .what = "the oidc auth-provider", .size = sizeof(struct provider), .fields = provider_fields, .foreign = true};

bool renew_applies(const struct kube_context *context)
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

static const struct provider *read_provider(struct error *error, const struct kube_context *context)
{
    const struct node *user = context->user->node, *settings = rewrite_settings(user);

    if (settings && text_is(tree_text(tree_get(user, "auth-provider"), "name"), "oidc"))
        return schema_read(error, &provider_schema, settings);
    tree_fail(error, tree_place(user, "auth-provider"),
              "an auth-provider needs \"name: oidc\" and a config; use an exec plugin for any other");
    return NULL;
}

static bool can_renew(struct error *error, const struct provider *provider)
{
    if (provider->refresh_token)
        return true;
    return TREE_FAIL(
        error, tree_place(provider->node, ID_TOKEN_KEY),
        "the id-token is missing or has expired, and there is no refresh-token; sign in to the provider again");
}

/* Returns the provider's reply. */
static const json_t *request_tokens(struct error *error, const struct provider *provider)
{
    const char *discovery_url = text_url_join(provider->issuer_url, DISCOVERY_PATH);
    const struct deadline deadline = deadline_with_retry(TIMEOUT_MS, RETRY_429_AND_5XX);
    struct connection connection = {.ca = provider->ca_data};
    struct reply reply;

    if (!connection.ca && provider->ca_file) {
        connection.ca = https_read_ca(error, file_open_any, provider->ca_file);
        if (!connection.ca)
            return NULL;
    }

    const json_t *discovery = https_get_json(error, &deadline, &connection, discovery_url);
    if (!discovery)
        return NULL;

    struct oauth_client client = oauth_client(connection, discovery, provider->client_id, provider->client_secret);
    const struct oauth_request request = {
        .url = oauth_endpoint(error, discovery, "token_endpoint"),
        .fields = xformat("grant_type=refresh_token&refresh_token=%s", text_form_encode(provider->refresh_token)),
        .secret = provider->refresh_token};
    if (!request.url || !oauth_post(error, &deadline, &client, &request, &reply))
        return NULL;

    const char *code = oauth_error(&reply);
    const json_t *body = oauth_json(error, &client, &request, &reply);
    if (text_is(code, "invalid_client") || text_is(code, "unauthorized_client"))
        error_advise(error, "check client-id and client-secret in the kubeconfig");
    else if (reply.status == 400)
        error_advise(error, "sign in to the provider again, and put the new tokens in the kubeconfig");
    return body;
}

enum save_result {
    SAVE_DONE,
    SAVE_TOKEN_GONE, /* another program has taken the spent token out of the file, or has broken it */
    SAVE_FAILED,
};

static enum save_result save_once(struct error *error, struct locked_file *file, const struct renewal *renewal,
                                  bool even_if_open)
{
    struct bytes content;

    if (!locked_read(error, file, even_if_open, &content))
        return SAVE_FAILED;

    const char *text = rewrite(error, file->path, content, renewal);
    if (!text)
        return SAVE_TOKEN_GONE;
    return locked_write(error, file, bytes_of(text)) ? SAVE_DONE : SAVE_FAILED;
}

/* Changes the file as it is now. A program that takes no lock may have written it, or may be writing it. */
static enum save_result save(struct error *error, struct locked_file *file, const struct renewal *renewal)
{
    for (int64_t end = clock_steady_ms() + SAVE_MS;; clock_sleep_ms(SAVE_POLL_MS)) {
        bool last_try = clock_steady_ms() > end;
        enum save_result result = save_once(error, file, renewal, last_try);

        locked_share(file);
        if (result == SAVE_DONE || last_try)
            return result;
    }
}

/* Writes a new file that only this user can read, whatever default ACL its directory has. Returns its path. */
static const char *write_private_file(const char *prefix, const char *line)
{
    char *path = (char *)xformat("%s." REFRESH_TOKEN_KEY "-XXXXXX", prefix);
    int fd = mkostemp(path, O_CLOEXEC);

    if (fd < 0)
        return NULL;

    bool ok = bytes_write(fd, bytes_of(xformat("%s\n", line))) && fsync(fd) == 0;
    close(fd);
    if (!ok)
        unlink(path);
    return ok ? path : NULL;
}

/* For when save() fails. The provider may have revoked the old refresh-token, so the new one must not be lost. */
static void save_token_elsewhere(struct error *error, const char *kubeconfig, const struct renewal *renewal)
{
    if (text_is(renewal->refresh_token, renewal->spent))
        return;

    const char *path = write_private_file(kubeconfig, renewal->refresh_token);
    if (!path)
        path = write_private_file(P_tmpdir "/pam-k8s-oidc", renewal->refresh_token);
    if (path)
        error_advise(
            error,
            "the new refresh-token is in %s. Copy it to the kubeconfig if it is needed there, then remove that file",
            path);
    else
        error_advise(error, "no other file could be written, so sign in to the provider again");
}

/* Reads the file again, since whoever held the lock before may have renewed the token. */
static const char *renew_locked(struct error *error, struct locked_file *file, const char *context_name)
{
    struct kube_context context;
    struct bytes content;

    if (!locked_read(error, file, true, &content))
        return NULL;
    locked_share(file);

    const void *root = tree_parse(error, file->path, content);
    if (!root ||
        !kubeconfig_select(error, &(struct list){.at = &root, .count = 1, .capacity = 0}, context_name, &context))
        return NULL;

    const struct provider *provider = read_provider(error, &context);
    if (!provider)
        return NULL;
    if (is_fresh(provider->id_token))
        return provider->id_token;
    /* A provider may take each refresh-token only once, so first check that its successor can be saved. */
    if (!can_renew(error, provider) || !locked_reserve(error, file, content.size + SPARE_BYTES))
        return NULL;

    const json_t *reply = request_tokens(error, provider);
    if (!reply)
        return NULL;

    struct renewal renewal = {.user = tree_text(context.node, "user"),
                              .spent = provider->refresh_token,
                              .id_token = json_filled_text(reply, "id_token"),
                              .refresh_token = json_filled_text(reply, "refresh_token")};
    if (!renewal.refresh_token)
        renewal.refresh_token = renewal.spent;

    enum save_result saved = save(error, file, &renewal);
    if (saved != SAVE_DONE)
        save_token_elsewhere(error, file->path, &renewal);
    if (saved == SAVE_FAILED) /* otherwise the next login would send the spent token again */
        return NULL;
    if (saved == SAVE_TOKEN_GONE)
        cli_print(stderr, "pam-k8s-oidc: the new tokens were not saved: %s", error_message(error));
    if (!renewal.id_token) {
        error_set(error, REASON_UNAVAILABLE,
                  "the provider's reply has no id_token. Some providers send none with a refresh");
        error_advise(error, "sign in to the provider again, or use an exec plugin or --token-command");
    }
    return renewal.id_token;
}

const char *renew_token(struct error *error, const struct kube_context *context)
{
    const struct provider *provider = read_provider(error, context);
    const char *token = NULL;
    struct locked_file file;

    if (!provider)
        return NULL;
    if (is_fresh(provider->id_token))
        return provider->id_token;
    if (!can_renew(error, provider))
        return NULL;
    if (locked_open(error, context->user->node->file, STALE_LOCK_MS, &file)) {
        token = renew_locked(error, &file, context->name);
        locked_close(&file);
    }
    if (!token)
        error_prefix(error, "cannot renew the id-token");
    return token;
}
