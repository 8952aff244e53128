/* `logout`: revokes the refresh token (RFC 7009), and deletes the tokens even if that fails. */
#include "cli/cli.h"
#include "cli/tokens/sign_in.h"
#include "common/util/text.h"

enum revocation {
    REVOKED,
    NOT_OFFERED,
    NOT_REVOKED,
};

/* Authentik lists the endpoint, and refuses every public client there. */
static bool is_not_offered(const struct issuer *issuer, const char *url, const struct reply *reply)
{
    const char *code = oauth_error(reply);

    if (text_is(code, "invalid_client"))
        return text_ends(url, "/application/o/revoke/") && !issuer->client.secret;
    return text_is(code, "unsupported_token_type");
}

static enum revocation revoke_token(struct error *error, const struct profile *profile, const struct stored *stored)
{
    struct issuer issuer;
    struct reply reply;

    if (!stored_is_for(stored, profile)) {
        error_set(error, REASON_CONFIG, "the profile now has another issuer or client");
        return NOT_REVOKED;
    }
    if (!issuer_open(error, profile, &issuer))
        return NOT_REVOKED;
    if (!json_filled_text(issuer.discovery, "revocation_endpoint"))
        return NOT_OFFERED;

    const struct deadline deadline = deadline_with_retry(ISSUER_TIMEOUT_MS, RETRY_429_AND_5XX);
    const struct oauth_request request = {
        .url = oauth_endpoint(error, issuer.discovery, "revocation_endpoint"),
        .fields = xformat("token=%s&token_type_hint=refresh_token", text_form_encode(stored->refresh_token)),
        .secret = stored->refresh_token,
    };
    if (!request.url || !oauth_post(error, &deadline, &issuer.client, &request, &reply))
        return NOT_REVOKED;
    if (reply.status / 100 == 2)
        return REVOKED;
    oauth_json(error, &issuer.client, &request, &reply);
    if (is_not_offered(&issuer, request.url, &reply))
        return NOT_OFFERED;
    return NOT_REVOKED;
}

static int logout(char **arguments)
{
    struct list profiles = {0};
    struct error error;
    struct stored stored;
    struct store store;

    if (!profiles_load(&error, &profiles))
        return cli_fail(&error, EXIT_CANNOT_TELL);

    const struct profile *profile = profile_by_name(&error, &profiles, arguments[0]);
    if (!profile || !store_open(&error, profile, &store))
        return cli_fail(&error, EXIT_CANNOT_TELL);

    bool deleted = store_read(&error, &store, &stored) && store_delete(&error, &store);
    store_close(&store);
    if (!deleted)
        return cli_fail(&error, EXIT_CANNOT_TELL);

    enum revocation result = REVOKED;
    if (stored.refresh_token)
        result = revoke_token(&error, profile, &stored);
    if (result == NOT_OFFERED) {
        cli_print(stdout, "You are signed out. The tokens are only deleted here, because the provider offers no "
                          "revocation. A copy works until you end the session on the provider's own page.");
        return EXIT_YES;
    }
    if (result == NOT_REVOKED) {
        error_prefix(&error, "the tokens are deleted here, but not revoked");
        error_advise(&error, "end the session on the provider's own page");
        return cli_fail(&error, EXIT_NO);
    }
    if (stored.id_token)
        cli_print(stdout, "You are signed out.");
    else
        cli_print(stdout, "You were not signed in.");
    return EXIT_YES;
}

const struct command logout_command = {
    .name = "logout",
    .usage = "[NAME]",
    .summary = "Revoke and delete what login has kept.",
    .uses_helper = true,
    .takes_name = true,
    .run = logout,
};
