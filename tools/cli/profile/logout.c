/* `logout`: revokes the refresh token (RFC 7009), and deletes the tokens even if that fails. */
#include "common/base/text.h"
#include "tools/cli/cli.h"
#include "tools/cli/profile/issuer.h"
#include "tools/cli/profile/store.h"

static bool revoke_token(struct error *error, const struct profile *profile, const struct stored *stored)
{
    struct issuer issuer;
    struct reply reply;

    if (!stored_is_for(stored, profile))
        return FAIL(error, REASON_CONFIG, "the profile now has another issuer or client");
    if (!issuer_open(error, profile, &issuer))
        return false;

    const struct deadline deadline = deadline_with_retry(ISSUER_TIMEOUT_MS, RETRY_429_AND_5XX);
    const struct oauth_request request = {
        oauth_endpoint(error, issuer.discovery, "revocation_endpoint"),
        xformat("token=%s&token_type_hint=refresh_token", text_form_encode(stored->refresh_token)),
        stored->refresh_token};
    if (!request.url || !oauth_post(error, &deadline, &issuer.client, &request, &reply))
        return false;
    return reply.status / 100 == 2 || oauth_json(error, &issuer.client, &request, &reply);
}

static int logout(char **arguments)
{
    struct list profiles = {0};
    struct error error;
    struct stored stored;
    struct store store;

    const struct profile *profile =
        profiles_load(&error, &profiles) ? profile_by_name(&error, &profiles, arguments[0]) : NULL;
    if (!profile || !store_open(&error, profile, &store))
        return cli_fail(&error, EXIT_CANNOT_TELL);

    bool deleted = store_read(&error, &store, &stored) && store_delete(&error, &store);
    store_close(&store);
    if (!deleted)
        return cli_fail(&error, EXIT_CANNOT_TELL);
    if (stored.refresh_token && !revoke_token(&error, profile, &stored)) {
        error_prefix(&error, "the tokens are deleted here, but not revoked");
        error_advise(&error, "end the session on the provider's own page");
        return cli_fail(&error, EXIT_NO);
    }
    cli_print(stdout, "%s", stored.id_token ? "You are signed out." : "You were not signed in.");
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
