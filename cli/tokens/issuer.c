/* Talking to the provider of a profile with an issuerUrl. */
#include "cli/tokens/sign_in.h"
#include "common/util/text.h"
#include "common/util/yaml_schema.h"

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

static const json_t *discover(struct error *error, const struct connection *connection, const char *url)
{
    const struct deadline deadline = deadline_with_retry(ISSUER_TIMEOUT_MS, RETRY_429_AND_5XX);
    const json_t *document = NULL;
    struct reply reply;

    if (https_send(error, &deadline, connection, &(struct request){.url = url}, &reply))
        document = https_json(error, url, &reply);
    if (document || issuer_explain_outage(error, &reply))
        return document;
    if (reply.status == 404)
        error_advise(error, "no provider is at this address, so check the issuer's URL");
    return NULL;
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
    const char *url = text_url_join(profile->issuer_url, DISCOVERY_PATH), *secret = NULL;
    struct connection connection = {.proxy = profile->proxy};

    if (profile->ca_file) {
        connection.ca = https_read_ca(error, file_open_any, profile->ca_file);
        if (!connection.ca)
            return false;
    }
    if (profile->client_secret_file) {
        secret = read_secret(error, profile);
        if (!secret)
            return false;
    }
    out->discovery = discover(error, &connection, url);
    if (!out->discovery)
        return false;
    if (!text_is(json_text(out->discovery, "issuer"), profile->issuer_url)) {
        error_set(error, REASON_UNAVAILABLE, "%s: the discovery document does not name this issuer", url);
        error_compare(error, xformat("\"%s\"", profile->issuer_url),
                      json_show(json_object_get(out->discovery, "issuer")));
        return ADVISE(error, "set --issuer, or issuerUrl, to exactly what the provider calls itself");
    }
    out->client = oauth_client(connection, out->discovery, profile->client_id, secret);
    out->token_url = oauth_endpoint(error, out->discovery, "token_endpoint");
    return out->token_url != NULL;
}

const json_t *issuer_ask(struct error *error, struct issuer *issuer, const char *fields, const char *secret,
                         struct reply *reply)
{
    const struct deadline deadline = deadline_after(ISSUER_TIMEOUT_MS);
    const struct oauth_request request = {.url = issuer->token_url, .fields = fields, .secret = secret};

    if (!oauth_post(error, &deadline, &issuer->client, &request, reply))
        return NULL;
    return oauth_json(error, &issuer->client, &request, reply);
}

bool issuer_check_token(struct error *error, const struct profile *profile, const char *text, const char *nonce,
                        struct token *out)
{
    if (!text)
        return FAIL(error, REASON_UNAVAILABLE, "the provider's reply has no id_token");
    if (!token_parse(error, text, out))
        return false;

    const json_t *party = json_object_get(out->claims, "azp");
    if (!text_is(out->issuer, profile->issuer_url))
        return FAIL(error, REASON_MALFORMED, "the id_token's \"iss\" is not the profile's issuerUrl");
    if (!list_has(&out->audiences, profile->client_id))
        return FAIL(error, REASON_MALFORMED, "the id_token's \"aud\" lacks the profile's client id");
    if (!json_is_absent(party) && !text_is(json_string_value(party), profile->client_id))
        return FAIL(error, REASON_MALFORMED, "the id_token's \"azp\" is not the profile's client id");
    if (nonce && !text_is(json_text(out->claims, "nonce"), nonce))
        return FAIL(error, REASON_MALFORMED, "the id_token's \"nonce\" is not the one that was sent");
    if (!json_filled_text(out->claims, "sub") || !out->expires.present)
        return FAIL(error, REASON_MALFORMED, "the id_token lacks \"sub\" or \"exp\"");
    /* With `iat`, a token's life is counted from its arrival, so this machine's clock may be wrong. */
    if (out->issued.present)
        return true;
    if (profile->bound_client_id)
        return FAIL(error, REASON_MALFORMED, "the id_token lacks \"iat\", which a bound sign-in needs");
    if (token_has_expired(out, clock_wall_ms() / 1000))
        return FAIL(error, REASON_EXPIRED, "the new id_token has expired already; check this machine's clock");
    return true;
}
