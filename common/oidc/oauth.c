/* Posting forms to an OAuth provider as a public or a confidential client (RFC 6749). */
#include "common/oidc/oauth.h"

#include <string.h>

#include "common/util/digest.h"
#include "common/util/text.h"

enum {
    SECRET_PART_BYTES = 8, /* a shorter match could be chance */
    CODE_VERIFIER_BYTES = 32,
};

const char *oauth_endpoint(struct error *error, const json_t *discovery, const char *name)
{
    const char *url = json_text(discovery, name);

    if (url && text_is_https(url))
        return url;
    error_set(error, REASON_UNAVAILABLE, "the discovery document has no https URL as \"%s\"", name);
    return NULL;
}

struct oauth_client oauth_client(struct connection connection, const json_t *discovery, const char *id,
                                 const char *secret)
{
    struct oauth_client client = {.connection = connection, .id = id, .method = AUTH_POST};
    struct list methods = {0};

    if (!secret || !*secret)
        return client;
    client.secret = secret;
    json_to_list(json_object_get(discovery, "token_endpoint_auth_methods_supported"), &methods);
    if (!list_has(&methods, "client_secret_post"))
        client.method = AUTH_BASIC;
    return client;
}

const char *oauth_pkce(struct error *error, const char **verifier)
{
    struct bytes digest;

    *verifier = base64url_random(CODE_VERIFIER_BYTES);
    if (!sha256(error, bytes_of(*verifier), &digest))
        return NULL;
    return base64url_encode(digest);
}

static bool post_with_method(struct error *error, const struct deadline *deadline, const struct oauth_client *client,
                             enum auth_method method, const struct oauth_request *request, struct reply *out)
{
    const char *id = text_form_encode(client->id), *form = request->fields;
    struct connection connection = client->connection;

    if (method != AUTH_BASIC)
        form = xformat("%s&client_id=%s", form, id);
    if (client->secret && method == AUTH_POST)
        form = xformat("%s&client_secret=%s", form, text_form_encode(client->secret));
    if (client->secret && method != AUTH_POST) {
        const char *pair = xformat("%s:%s", id, text_form_encode(client->secret));

        connection.authorization = xformat("Basic %s", base64_encode(bytes_of(pair)));
    }

    const struct request post = {
        .url = request->url, .content_type = CONTENT_FORM, .body = form, .secret = client->secret};
    return https_send(error, deadline, &connection, &post, out);
}

const char *oauth_error(const struct reply *reply)
{
    if (reply->status / 100 != 4)
        return NULL;
    return json_text(json_read_object(IGNORE_ERROR, reply->body, REASON_UNAVAILABLE, "the reply"), "error");
}

/* Whether the way in which the client sent its secret could be the cause of this reply. */
static bool may_refuse_method(const struct reply *reply)
{
    const char *code = oauth_error(reply);

    if (reply->status == 401)
        return !text_is(code, "authorization_pending"); /* Dex sends that as a 401 */
    if (reply->status != 400 && reply->status != 403)
        return false;
    return !code || text_is(code, "invalid_client") || text_is(code, "unauthorized_client") ||
           text_is(code, "invalid_request");
}

bool oauth_post(struct error *error, const struct deadline *deadline, struct oauth_client *client,
                const struct oauth_request *request, struct reply *out)
{
    if (!post_with_method(error, deadline, client, client->method, request, out))
        return false;
    if (!client->secret || !may_refuse_method(out))
        return true;
    for (unsigned step = 1; step < AUTH_METHODS; step++) {
        enum auth_method method = (client->method + step) % AUTH_METHODS;
        struct reply reply;

        if (!post_with_method(error, deadline, client, method, request, &reply)) {
            *out = reply;
            return false;
        }
        if (!may_refuse_method(&reply)) {
            client->method = method;
            *out = reply;
            break;
        }
    }
    return true;
}

/*
 * Hides the secret in the error. The reply is not changed, because a good reply may hold the same refresh token again.
 * Parts of the secret are hidden too, because the provider or https_json() may have cut the secret short.
 */
static void redact_failure(struct error *error, const char *secret)
{
    const char *detail = error->detail, *encoded = text_form_encode(secret);
    size_t size = strlen(detail);
    char *redacted = xalloc(size + 1);

    memcpy(redacted, detail, size + 1);
    for (size_t i = 0; i + SECRET_PART_BYTES <= size; i++)
        if (memmem(secret, strlen(secret), detail + i, SECRET_PART_BYTES) ||
            memmem(encoded, strlen(encoded), detail + i, SECRET_PART_BYTES))
            memset(redacted + i, '*', SECRET_PART_BYTES);
    error->detail = redacted;
}

const json_t *oauth_json(struct error *error, const struct oauth_client *client, const struct oauth_request *request,
                         const struct reply *reply)
{
    const json_t *body = https_json(error, request->url, reply);

    if (!body && client->secret)
        redact_failure(error, client->secret);
    if (!body && request->secret)
        redact_failure(error, request->secret);
    return body;
}
