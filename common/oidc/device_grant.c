/* The OAuth device grant (RFC 8628) with PKCE, for a host and for a client. */
#include "common/oidc/device_grant.h"

#include <stdlib.h>

#include "common/util/text.h"

enum {
    MAX_LINK_BYTES = 1000,
    MAX_CODE_BYTES = 64,
    MAX_DURATION_SECONDS = 24 * 60 * 60,
};

/* A positive number of seconds, as milliseconds; some providers send it as a string. */
static int64_t duration_ms(const json_t *reply, const char *name, int64_t fallback)
{
    const char *text = json_text(reply, name);
    double seconds = json_number_value(json_object_get(reply, name));

    if (text)
        seconds = (double)strtol(text, NULL, 10);
    if (seconds < 1)
        return fallback;
    if (seconds > (double)MAX_DURATION_SECONDS)
        seconds = MAX_DURATION_SECONDS;
    return (int64_t)(seconds * 1000);
}

bool device_read_code(struct error *error, const json_t *reply, struct device_grant *grant)
{
    static const char *const links[] = {"verification_uri_complete", "verification_uri",
                                        "verification_url" /* Google */};
    const char *code = json_text(reply, "user_code"), *link = NULL;

    for (size_t i = 0; i < COUNT(links); i++) {
        link = json_text(reply, links[i]);
        if (link && *link)
            break;
    }
    grant->device_code = json_text(reply, "device_code");
    if (!grant->device_code || !code || !*code || !link)
        return FAIL(error, REASON_UNAVAILABLE, "the provider's reply lacks device_code, user_code or verification_uri");
    if (!text_after(link, "https://") || !text_is_word(link) || strlen(link) > MAX_LINK_BYTES)
        return FAIL(error, REASON_UNAVAILABLE, "the provider's verification_uri is not a plain https URL");

    grant->link = link;
    grant->user_code = text_escape(code, "", MAX_CODE_BYTES);
    grant->interval_ms = duration_ms(reply, "interval", DEVICE_STEP_MS);
    grant->expires_ms = clock_steady_ms() + duration_ms(reply, "expires_in", 2L * DEVICE_WAIT_MS);
    return true;
}

bool device_ask(struct error *error, const char *url, const char *scope, struct device_grant *grant)
{
    const struct deadline deadline = deadline_with_retry(grant->timeout_ms, RETRY_429_AND_5XX);
    const char *challenge = oauth_pkce(error, &grant->code_verifier);

    if (!challenge)
        return false;

    const struct oauth_request request = {
        .url = url, .fields = xformat("scope=%s&code_challenge=%s&code_challenge_method=S256", scope, challenge)};
    if (!oauth_post(error, &deadline, &grant->client, &request, &grant->reply))
        return false;

    const json_t *body = oauth_json(error, &grant->client, &request, &grant->reply);
    if (!body)
        return false;
    return device_read_code(error, body, grant);
}

enum poll_result device_poll(struct error *error, struct deadline deadline, struct device_grant *grant,
                             const json_t **tokens)
{
    const char *fields = xformat("grant_type=%s&device_code=%s&code_verifier=%s",
                                 text_form_encode("urn:ietf:params:oauth:grant-type:device_code"),
                                 text_form_encode(grant->device_code), grant->code_verifier);
    const struct oauth_request request = {.url = grant->token_url, .fields = fields, .secret = grant->device_code};
    struct reply reply;

    if (!oauth_post(error, &deadline, &grant->client, &request, &reply))
        return POLL_OUTAGE;
    grant->reply = reply;

    const json_t *body = json_read_object(IGNORE_ERROR, reply.body, REASON_UNAVAILABLE, "the reply");
    const char *code = json_text(body, "error"), *token = json_filled_text(body, "id_token");
    if (text_is(code, "slow_down"))
        grant->interval_ms += DEVICE_STEP_MS;
    if (text_is(code, "slow_down") || text_is(code, "authorization_pending"))
        return POLL_PENDING;
    if (reply.status == 200 && token && !code)
        *tokens = body;
    else if (text_is(code, "access_denied") || text_is(code, "authorization_declined") /* Entra ID */)
        error_set(error, REASON_NO_ROLE, "the sign-in was denied in the browser (access_denied)");
    else if (text_is(code, "expired_token"))
        error_set(error, REASON_EXPIRED, "the code expired before the sign-in was approved (expired_token)");
    else if (oauth_json(error, &grant->client, &request, &reply))
        error_set(error, REASON_UNAVAILABLE, "%s: the reply has no id_token", grant->token_url);
    else if (reply.status / 100 == 5 || reply.status == 408 || reply.status == 429)
        return POLL_OUTAGE;
    return POLL_ENDED;
}

const json_t *device_wait_for(struct error *error, struct device_grant *grant, int64_t limit_ms)
{
    int64_t end_ms = clock_steady_ms() + limit_ms, backoff_ms = 0;
    const json_t *tokens = NULL;

    if (end_ms > grant->expires_ms)
        end_ms = grant->expires_ms;
    /* The first poll needs no wait: the person has pressed Enter, and may have approved already. */
    for (;;) {
        enum poll_result result =
            device_poll(error, deadline_with_retry(grant->timeout_ms, RETRY_NO_STATUS), grant, &tokens);

        if (result == POLL_ENDED)
            return tokens;

        int64_t wait_ms = grant->interval_ms;
        if (result == POLL_OUTAGE)
            wait_ms += backoff_ms; /* RFC 8628 asks for fewer polls during an outage */
        if (clock_steady_ms() + wait_ms > end_ms) {
            if (result == POLL_PENDING)
                error_set(error, REASON_EXPIRED, "the sign-in was not approved in time");
            return NULL;
        }
        clock_sleep_ms(wait_ms);
        backoff_ms = result == POLL_OUTAGE ? wait_ms : 0;
    }
}
