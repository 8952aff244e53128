/* `login`: writes a profile if asked to, signs in, and keeps the tokens. */
#include "common/base/date.h"
#include "common/base/digest.h"
#include "common/base/text.h"
#include "tools/cli/cli.h"
#include "tools/cli/profile/edit.h"
#include "tools/cli/profile/grants.h"
#include "tools/cli/profile/store.h"

enum {
    NONCE_BYTES = 32
};

static const char *issuer_url, *client_id, *ca_file;
static struct list hosts, scopes;
static bool by_device;

/* That of the profile with this issuer and client, or else the issuer's host. */
static const char *default_name(struct error *error, const struct list *profiles)
{
    const char *host = text_after(issuer_url, "https://");

    for (size_t i = 0; i < profiles->count; i++) {
        const struct profile *profile = profiles->at[i];

        if (text_is(profile->issuer_url, issuer_url) && text_is(profile->client_id, client_id))
            return profile->name;
    }

    size_t size = strspn(host, LOWER UPPER DIGITS ".-");
    const char *name = size ? text_slice(host, size) : "default";
    const struct profile *taken = profile_named(profiles, name);
    /* With the same hosts, this corrects that profile: a second one would never be used. */
    if (!taken || (taken->issuer_url && text_is(list_join(&taken->hosts, " "), list_join(&hosts, " "))))
        return name;
    error_set(error, REASON_CONFIG, "the profile \"%s\" has another issuer or client; give a NAME after login", name);
    return NULL;
}

/* Returns its name. */
static const char *write_profile(struct error *error, const char *name)
{
    json_t *keys = json_object();
    struct list profiles = {0};

    if (!profiles_load(error, &profiles))
        return NULL;
    if (!name)
        name = default_name(error, &profiles);
    if (!name)
        return NULL;

    const struct profile *old = profile_named(&profiles, name);
    if (old && old->client_secret_file && !text_is(old->issuer_url, issuer_url)) {
        error_set(error, REASON_CONFIG, "the profile \"%s\" has a clientSecretFile for another issuer", name);
        error_advise(error, "change both in %s", old->node->file);
        return NULL;
    }
    if (hosts.count)
        json_object_set_new(keys, "hosts", json_from_list(&hosts));
    json_set_text(keys, "issuerUrl", issuer_url);
    json_set_text(keys, "clientId", client_id);
    if (scopes.count)
        json_object_set_new(keys, "scopes", json_from_list(&scopes));
    if (ca_file) {
        const char *path = text_after(ca_file, "~/") ? ca_file : file_absolute(error, ca_file);

        if (!path || (*path == '/' && !https_read_ca(error, file_open_any, path)))
            return NULL;
        json_set_text(keys, "caFile", path);
    }
    return edit_profile(error, name, keys) ? name : NULL;
}

static void warn_if_shadowed(const struct list *profiles, const struct profile *profile)
{
    for (size_t i = 0; i < profile->hosts.count; i++) {
        const char *pattern = profile->hosts.at[i];
        const struct profile *first = profile_for_host(profiles, pattern);

        if (first && first != profile)
            cli_print(stderr,
                      "pam-k8s-oidc: %s gets its token from the earlier profile \"%s\"; remove that, or change the "
                      "order, in %s",
                      pattern, first->name, profile->node->file);
    }
}

static void report(const struct token *token, bool renews)
{
    const char *who = json_filled_text(token->claims, "email");

    if (!who)
        who = json_filled_text(token->claims, "preferred_username");
    if (!who)
        who = json_text(token->claims, "sub");
    cli_print(stdout, "You are signed in as %s. The token is valid until %s.", who,
              date_format(token->expires.seconds));
    if (renews)
        cli_print(stdout, "It is renewed when needed, for as long as the provider allows.");
    else
        cli_print(stdout, "The provider gave no refresh token, so run login again after that.");
}

static bool sign_in(struct error *error, const struct profile *profile)
{
    const char *nonce = by_device ? NULL : base64url_random(NONCE_BYTES);
    struct issuer issuer;
    struct token token;
    struct store store;

    if (!crypto_start(error) || !issuer_open(error, profile, &issuer))
        return false;

    const json_t *reply =
        by_device ? grant_by_device(error, profile, &issuer) : grant_by_browser(error, profile, &issuer, nonce);
    const struct stored stored = {profile->issuer_url, profile->client_id, json_filled_text(reply, "id_token"),
                                  json_filled_text(reply, "refresh_token")};
    if (!reply || !issuer_check_token(error, profile, stored.id_token, nonce, &token) ||
        !store_open(error, profile, &store))
        return false;

    bool ok = store_write(error, &store, &stored);
    store_close(&store);
    if (ok)
        report(&token, stored.refresh_token != NULL);
    return ok;
}

static int login(char **arguments)
{
    const char *name = arguments[0];
    struct list profiles = {0};
    struct error error;

    if (issuer_url || client_id || ca_file || hosts.count || scopes.count) {
        if (!issuer_url || !client_id)
            return cli_bad_usage(&login_command, "to write a profile, give --issuer, --client-id and --host");
        if (!text_is_https(issuer_url))
            return cli_bad_usage(&login_command, "--issuer must be a plain https URL");
        if (name && !text_only(name, LOWER UPPER DIGITS "._-"))
            return cli_bad_usage(&login_command, "NAME may have only letters, digits, \".\", \"_\" and \"-\"");
        name = write_profile(&error, name);
        if (!name)
            return cli_fail(&error, EXIT_CANNOT_TELL);
    }

    const struct profile *profile = profiles_load(&error, &profiles) ? profile_by_name(&error, &profiles, name) : NULL;
    if (!profile)
        return cli_fail(&error, EXIT_CANNOT_TELL);
    if (!profile->issuer_url)
        return cli_bad_usage(&login_command, "this profile has no issuerUrl, so it needs no login");
    warn_if_shadowed(&profiles, profile);
    if (sign_in(&error, profile))
        return EXIT_YES;
    return cli_fail(&error, error.reason == REASON_NO_ROLE ? EXIT_NO : EXIT_CANNOT_TELL);
}

static const struct cli_option options[] = {
    {"device", NULL, "sign in with a browser on another device", .flag = &by_device},
    {"issuer", "URL", "first write a profile for this provider", .value = &issuer_url},
    {"client-id", "ID", "its client at the provider", .value = &client_id},
    {"host", "PATTERN", "hosts that get the token; may be repeated", .values = &hosts},
    {"scope", "SCOPE", "a scope to ask for; may be repeated", .values = &scopes},
    {"ca-file", "FILE", "the provider's CA, if the system does not trust it", .value = &ca_file},
    {0},
};

const struct command login_command = {
    .name = "login",
    .usage = "[NAME] [--device] [--issuer URL --client-id ID --host PATTERN...]",
    .summary = "Sign in at a provider, once.",
    .options = options,
    .uses_helper = true,
    .takes_name = true,
    .run = login,
};
