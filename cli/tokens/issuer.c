/* An OpenID provider as a client sees it: discovery, the token endpoint, and the checks of an id_token. */
#include "cli/tokens/issuer.h"

#include "common/util/text.h"
#include "common/util/yaml_schema.h"

#define NO_ID_TOKEN "the provider's reply has no id_token"

bool issuer_explain_outage(struct error *error, const struct reply *reply)
{
    const json_t *body = json_read_object(IGNORE_ERROR, reply->body, REASON_UNAVAILABLE, "the reply");

    if (reply->fault == FAULT_SERVER) {
        error_prefix(error, "cannot reach the provider");
        error_advise(error, "check the address, this machine's network and any --ca-file, or " TRY_LATER);
        return true;
    }
    if (reply->status / 100 != 5 && reply->status != 408 && reply->status != 429)
        return false;
    /* Dex answers so, with status 500, when its upstream refuses a refresh. */
    if (text_is(json_text(body, "error"), "invalid_request"))
        return false;
    error_prefix(error, "the provider is down or overloaded");
    error_advise(error, TRY_LATER);
    return true;
}

static const char *without_final_slash(const char *url)
{
    return text_slice(url, text_length_without(url, "/"));
}

static bool names_issuer(const struct issuer_settings *settings, const char *named)
{
    if (named && settings->ignores_final_slash)
        return text_is(without_final_slash(named), without_final_slash(settings->url));
    return text_is(named, settings->url);
}

bool issuer_discover(struct error *error, const struct issuer_settings *settings, const struct deadline *deadline,
                     struct issuer *out, struct reply *reply)
{
    const char *url = text_url_join(settings->url, DISCOVERY_PATH);

    if (!https_send(error, deadline, &settings->connection, &(struct request){.url = url}, reply))
        return false;

    const json_t *document = https_json(error, url, reply);
    if (!document && reply->status == 404)
        return ADVISE(error, "no provider is at this address, so check the issuer's URL");
    if (!document)
        return false;
    if (!names_issuer(settings, json_text(document, "issuer"))) {
        error_set(error, REASON_UNAVAILABLE, "%s: the discovery document does not name this issuer", url);
        error_compare(error, xformat("\"%s\"", settings->url), json_show(json_object_get(document, "issuer")));
        if (strstr(error->actual, "{tenantid}"))
            return ADVISE(error, "put your own tenant's ID in %s", settings->url_key);
        return ADVISE(error, "set %s to exactly what the provider calls itself", settings->url_key);
    }
    *out = (struct issuer){
        .discovery = document,
        .url = json_text(document, "issuer"),
        .token_url = oauth_endpoint(error, document, "token_endpoint"),
        .client = oauth_client(settings->connection, document, settings->client_id, settings->client_secret),
        .needs_iat = settings->needs_iat,
    };
    return out->token_url != NULL;
}

static const char *read_secret(struct error *error, const struct profile *profile)
{
    const char *path = profile->client_secret_file;
    const char *secret = schema_read_secret_file(error, file_open_any, profile->node, "clientSecretFile", path);

    /* Google's console offers the secret as such a file. */
    if (secret && json_read_object(IGNORE_ERROR, bytes_of(secret), REASON_CONFIG, path)) {
        error_set(error, REASON_CONFIG, "%s holds JSON; put only the value of its client_secret in the file", path);
        return NULL;
    }
    return secret;
}

bool issuer_open(struct error *error, const struct profile *profile, struct issuer *out)
{
    struct issuer_settings settings = {
        .url = profile->issuer_url,
        .url_key = "--issuer, or issuerUrl,",
        .client_id = profile->client_id,
        .connection = {.proxy = profile->proxy},
        .needs_iat = profile->bound_client_id != NULL,
    };
    struct reply reply;

    if (profile->ca_file) {
        settings.connection.ca = https_read_ca(error, file_open_any, profile->ca_file);
        if (!settings.connection.ca)
            return false;
    }
    if (profile->client_secret_file) {
        settings.client_secret = read_secret(error, profile);
        if (!settings.client_secret)
            return false;
    }

    const struct deadline deadline = deadline_with_retry(ISSUER_TIMEOUT_MS, RETRY_429_AND_5XX);
    if (issuer_discover(error, &settings, &deadline, out, &reply))
        return true;
    issuer_explain_outage(error, &reply);
    return false;
}

const json_t *issuer_ask(struct error *error, struct issuer *issuer, const struct deadline *deadline,
                         const char *fields, const char *secret, struct reply *reply)
{
    const struct oauth_request request = {.url = issuer->token_url, .fields = fields, .secret = secret};

    if (!oauth_post(error, deadline, &issuer->client, &request, reply))
        return NULL;
    return oauth_json(error, &issuer->client, &request, reply);
}

/* Google's tokens have `iss` with or without "https://". */
static bool is_from_issuer(const struct issuer *issuer, const struct token *token)
{
    if (text_is(issuer->url, GOOGLE_ISSUER) && text_is(token->issuer, text_after(GOOGLE_ISSUER, "https://")))
        return true;
    return text_is(token->issuer, issuer->url);
}

static bool has_same_claim(const struct token *token, const struct token *old, const char *name)
{
    const char *value = json_text(token->claims, name);

    return value && text_is(value, json_text(old->claims, name));
}

static bool has_same_audiences(const struct token *token, const struct token *old)
{
    FOR_EACH (const char *audience, &token->audiences)
        if (!list_has(&old->audiences, audience))
            return false;
    FOR_EACH (const char *audience, &old->audiences)
        if (!list_has(&token->audiences, audience))
            return false;
    return old->audiences.count > 0;
}

/*
 * `old` is the id_token that this one replaces, or all zeroes. A kubeconfig's token may be for another audience than
 * its client-id, as with Dex's trusted peers. So iss, aud and azp may also stay as they were (OpenID Connect
 * Core, 12.2).
 */
static bool check_claims(struct error *error, const struct issuer *issuer, const struct token *token,
                         const struct token *old, const char *nonce)
{
    const char *client_id = issuer->client.id;
    const json_t *azp = json_object_get(token->claims, "azp");
    bool azp_fits = json_is_absent(azp) || text_is(json_string_value(azp), client_id);

    if (!is_from_issuer(issuer, token) && !has_same_claim(token, old, "iss"))
        return FAIL(error, REASON_MALFORMED, "the id_token's \"iss\" is not the issuer's URL");
    if (!list_has(&token->audiences, client_id) && !has_same_audiences(token, old))
        return FAIL(error, REASON_MALFORMED, "the id_token's \"aud\" lacks the client id");
    if (!azp_fits && !has_same_claim(token, old, "azp"))
        return FAIL(error, REASON_MALFORMED, "the id_token's \"azp\" is not the client id");
    if (nonce && !text_is(json_text(token->claims, "nonce"), nonce))
        return FAIL(error, REASON_MALFORMED, "the id_token's \"nonce\" is not the one that was sent");
    if (!json_filled_text(token->claims, "sub") || !token->expires.present)
        return FAIL(error, REASON_MALFORMED, "the id_token lacks \"sub\" or \"exp\"");
    /* With `iat`, a token's life is counted from its arrival, so this machine's clock may be wrong. */
    if (token->issued.present)
        return true;
    if (issuer->needs_iat)
        return FAIL(error, REASON_MALFORMED, "the id_token lacks \"iat\", which a bound sign-in needs");
    if (token_has_expired(token, clock_wall_ms() / 1000))
        return FAIL(error, REASON_EXPIRED, "the new id_token has expired already; check this machine's clock");
    return true;
}

bool issuer_check_token(struct error *error, const struct issuer *issuer, const char *text, const char *nonce,
                        struct token *out)
{
    if (!text)
        return FAIL(error, REASON_UNAVAILABLE, NO_ID_TOKEN);
    if (!token_parse(error, text, out))
        return false;
    return check_claims(error, issuer, out, &(struct token){0}, nonce);
}

static bool check_renewed_token(struct error *error, const struct issuer *issuer, const char *text,
                                const char *old_text)
{
    struct token token, old;

    if (!old_text || !token_parse(IGNORE_ERROR, old_text, &old))
        old = (struct token){0};
    if (!token_parse(error, text, &token))
        return false;
    if (!check_claims(error, issuer, &token, &old, NULL))
        return false;
    if (old.claims && !has_same_claim(&token, &old, "sub"))
        return FAIL(error, REASON_MALFORMED, "the new id_token's \"sub\" is another person's");
    if (token.issued.present && token.issued.seconds < old.issued.seconds)
        return FAIL(error, REASON_EXPIRED, "the provider gave an older id_token than the one that has run out");
    return true;
}

enum refresh_result issuer_refresh(struct error *error, struct issuer *issuer, const struct deadline *deadline,
                                   struct oidc_tokens *tokens, struct reply *reply)
{
    const char *fields = xformat("grant_type=refresh_token&refresh_token=%s", text_form_encode(tokens->refresh_token));
    const json_t *body = issuer_ask(error, issuer, deadline, fields, tokens->refresh_token, reply);

    if (!body)
        return REFRESH_FAILED;
    if (json_filled_text(body, "refresh_token"))
        tokens->refresh_token = json_text(body, "refresh_token");

    const char *id_token = json_filled_text(body, "id_token");
    if (!id_token) {
        error_set(error, REASON_UNAVAILABLE, NO_ID_TOKEN);
        return REFRESH_NO_ID_TOKEN;
    }
    if (!check_renewed_token(error, issuer, id_token, tokens->id_token))
        return REFRESH_BAD_ID_TOKEN;
    tokens->id_token = id_token;
    return REFRESH_DONE;
}
