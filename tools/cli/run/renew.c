#include "tools/cli/run/renew.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/device/client.h"
#include "common/keys/origin.h"
#include "common/token/token.h"
#include "common/yaml/schema.h"
#include "tools/cli/run/rewrite.h"

enum {
    FRESH_SECONDS = 10,
    TIMEOUT_MS = 15 * 1000,
    STALE_LOCK_MS = TIMEOUT_MS + 5 * 1000,
    LOCK_POLL_MS = 20,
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

static const struct shape provider_shape = {"the oidc auth-provider", sizeof(struct provider), provider_fields,
                                            .foreign = true};

bool renew_applies(const struct kube_context *context)
{
    const struct node *provider = tree_get(context->user->node, "auth-provider");

    return provider && provider->kind != NODE_NULL;
}

bool renew_is_fresh(struct job *job, const char *token)
{
    struct token parsed;

    return token && token_parse(job, token, &parsed) &&
           !token_has_expired(&parsed, clock_wall_ms() / 1000 + FRESH_SECONDS);
}

static const struct provider *read_provider(struct job *job, const struct kube_context *context)
{
    const struct node *user = context->user->node, *settings = rewrite_settings(context);

    if (settings && text_is(tree_text(tree_get(user, "auth-provider"), "name"), "oidc"))
        return schema_read(job, &provider_shape, settings);
    tree_fail(job, tree_place(user, "auth-provider"),
              "an auth-provider needs \"name: oidc\" and a config; use an exec plugin for any other");
    return NULL;
}

static bool can_renew(struct job *job, const struct provider *provider)
{
    return provider->refresh_token ||
           TREE_FAIL(
               job, tree_place(provider->node, ID_TOKEN_KEY),
               "the id-token is missing or has expired, and there is no refresh-token; sign in to the provider again");
}

/* Returns the provider's reply. */
static const json_t *redeem(struct job *job, const struct provider *provider)
{
    struct connection connection = {.ca = provider->ca_data};
    const json_t *discovery, *body;
    struct reply reply;
    const char *url;

    job_set_timeout(job, TIMEOUT_MS);
    if ((!connection.ca && provider->ca_file && !(connection.ca = https_read_ca(job, provider->ca_file))) ||
        !(discovery = https_get_json(job, &connection, text_url_join(job, provider->issuer_url, DISCOVERY_PATH))) ||
        !(url = origin_endpoint(job, discovery, "token_endpoint")))
        return NULL;

    const struct oauth_client client =
        oauth_client(job, connection, discovery, provider->client_id, provider->client_secret);
    const char *fields =
        job_format(job, "grant_type=refresh_token&refresh_token=%s", text_form_encode(job, provider->refresh_token));
    if (!oauth_post(job, &client, url, fields, &reply))
        return NULL;
    if (!(body = https_json(job, url, &reply)) && reply.status == 400)
        job_advise(job, "sign in to the provider again, and put the new tokens in the kubeconfig");
    return body;
}

/* Reads the file again, since whoever held the lock before may have renewed the token. */
static const char *renew_locked(struct job *job, const char *path, const char *context_name)
{
    struct kubeconfig_text file;
    const struct provider *provider;
    const json_t *reply;

    if (!rewrite_open(job, path, context_name, &file) || !(provider = read_provider(job, &file.context)))
        return NULL;
    if (renew_is_fresh(job, provider->id_token))
        return provider->id_token;
    /* A provider may take each refresh-token only once, so first check that its successor can be saved. */
    if (!can_renew(job, provider) || !rewrite_try(job, &file) || !(reply = redeem(job, provider)))
        return NULL;

    const char *id_token = json_take_secret(job, reply, "id_token"),
               *refresh_token = json_take_secret(job, reply, "refresh_token");
    json_take_secret(job, reply, "access_token");
    if (!rewrite_save(job, &file, id_token ? id_token : provider->id_token,
                      refresh_token ? refresh_token : provider->refresh_token))
        return NULL;
    if (!id_token)
        job_fail(job, REASON_UNAVAILABLE, "the provider's reply has no id_token; sign in with the scope openid");
    return id_token;
}

/* kubectl's lock is a file that exists. Signals wait while it is ours, so that none leaves it behind. */
static bool lock(struct job *job, const char *path, sigset_t *mask)
{
    sigset_t all;

    sigfillset(&all);
    for (int64_t end = clock_steady_ms() + STALE_LOCK_MS;; clock_sleep_ms(LOCK_POLL_MS)) {
        struct stat status;

        sigprocmask(SIG_BLOCK, &all, mask);
        int fd = open(path, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0), error = errno;
        if (fd >= 0) {
            close(fd);
            return true;
        }
        sigprocmask(SIG_SETMASK, mask, NULL);
        if (error != EEXIST)
            return FAIL(job, REASON_CONFIG, "cannot create %s: %s", path, text_errno(job, error));
        if (clock_steady_ms() > end || (lstat(path, &status) == 0 && clock_age_ms(status.st_mtim) > STALE_LOCK_MS))
            return FAIL(job, REASON_UNAVAILABLE, "the lock %s is held; if no kubectl is running, remove it", path);
    }
}

const char *renew_token(struct job *job, const struct kube_context *context)
{
    const struct provider *provider = read_provider(job, context);
    const char *path = context->user->node->file, *lock_path = job_format(job, "%s.lock", path), *token = NULL;
    sigset_t mask;

    if (!provider || renew_is_fresh(job, provider->id_token))
        return provider ? provider->id_token : NULL;
    if (!can_renew(job, provider))
        return NULL;
    if (lock(job, lock_path, &mask)) {
        token = renew_locked(job, path, context->name);
        unlink(lock_path);
        sigprocmask(SIG_SETMASK, &mask, NULL);
    }
    if (!token)
        job_prefix(job, "cannot renew the id-token");
    return token;
}
