/* `login`: signs in, and saves the tokens and the profile. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "cli/tokens/sign_in.h"
#include "cli/tokens/user_askpass.h"
#include "common/oidc/bound.h"
#include "common/util/digest.h"
#include "common/util/text.h"

enum {
    NONCE_BYTES = 32
};

static struct login_options given;
static bool by_device;

static void report_change(const struct profile *old, const struct profile *profile)
{
    if (old && !text_is(list_join(&old->hosts, " "), list_join(&profile->hosts, " ")))
        cli_print(stderr, "The profile \"%s\" now has the hosts %s, in place of %s.", old->name,
                  list_show(&profile->hosts), list_show(&old->hosts));
    if (!old || !old->issuer_url || !old->bound_client_id == !profile->bound_client_id)
        return;
    if (old->bound_client_id)
        cli_print(stderr, "The profile \"%s\" no longer binds its tokens.", old->name);
    else
        cli_print(stderr, "The profile \"%s\" now binds its tokens. To go back, use: --client-id %s --bearer",
                  old->name, old->client_id);
}

static void warn_if_shadowed(const struct list *profiles, const struct profile *profile)
{
    FOR_EACH (const char *pattern, &profile->hosts) {
        const struct profile *first = profile_for_host(profiles, pattern);

        if (first && first != profile)
            cli_print(stderr,
                      "pam-k8s-oidc: %s gets its token from the earlier profile \"%s\"; remove that, or change the "
                      "order, in %s",
                      pattern, first->name, profile->node->file);
    }
}

static void report_claims(const struct list *scopes, const json_t *claims)
{
    const char *const advice =
        "Hosts read only the id_token. If they need this claim, ask the provider's administrator "
        "to put it there, and not only at UserInfo.";

    if (list_has(scopes, "email") && !token_claim(claims, "email"))
        cli_print(stdout, "The id_token has no \"email\", although login asked for it. %s", advice);
    if (list_has(scopes, "groups") && !token_claim(claims, "groups"))
        cli_print(stdout, "The id_token has no \"groups\", although login asked for it. You may be in none. %s",
                  advice);
    if (signed_in_has_unverified_email(claims))
        cli_print(stdout, "The provider has not verified your e-mail address, so hosts that go by it will refuse you.");
}

static void report(const struct sign_in_attempt *attempt, const struct stored *stored, const struct token *token)
{
    const struct profile *profile = attempt->profile;

    cli_print(stdout, "You are signed in as %s. The token is valid until %s.", signed_in_name(token->claims),
              date_format(signed_in_expiry(stored, token)));
    if (!stored->refresh_token)
        cli_print(stdout, "The provider gave no refresh token, so run login again after that.");
    else if (stored->key)
        cli_print(stdout, "It is renewed when needed, until %s. Then run login again.",
                  date_format(stored->signed_in_at + profile->max_sign_in_age));
    else
        cli_print(stdout, "It is renewed when needed, for as long as the provider allows.");
    report_claims(&attempt->scopes, token->claims);
    if (profile_bare_warning(profile))
        cli_print(stdout, "%s", profile_bare_warning(profile));
    if (!user_askpass_is_replaced())
        cli_print(stdout, "For ssh to use it, " RUN_ENV);
}

/* One sign-in at the provider. `nonce` is NULL for the device grant. */
static bool get_tokens(struct error *error, struct sign_in_attempt *attempt, const char *nonce, struct stored *stored,
                       struct token *token)
{
    const json_t *reply = grant_tokens(error, attempt, nonce);

    *stored = (struct stored){
        .issuer_url = attempt->profile->issuer_url,
        .client_id = attempt->profile->client_id,
        .id_token = json_filled_text(reply, "id_token"),
        .refresh_token = json_filled_text(reply, "refresh_token"),
        .received_at = clock_wall_ms() / 1000,
    };
    if (!reply)
        return false;
    return issuer_check_token(error, &attempt->issuer, stored->id_token, nonce, token);
}

/* The same with a new key. `correction` is added to this machine's clock for the time in the nonce. */
static bool get_tokens_for_key(struct error *error, struct sign_in_attempt *attempt, int64_t correction,
                               struct stored *stored, struct token *token)
{
    struct key_pair pair;

    if (!key_pair_make(error, &pair))
        return false;

    const struct key_nonce nonce = {.key = pair.public_key, .time = clock_wall_ms() / 1000 + correction};
    if (!get_tokens(error, attempt, key_nonce_format(nonce), stored, token))
        return false;
    stored->key = pair.private_key;
    stored->sign_in = stored->id_token;
    stored->signed_in_at = key_nonce_sign_in_time(nonce, token) - correction;
    return true;
}

/*
 * A host refuses a nonce whose time is too far ahead, and a time that is behind may fall under issuedBefore. Only a
 * token shows the provider's time, so a wrong clock costs a second sign-in.
 */
static bool get_bound_tokens(struct error *error, struct sign_in_attempt *attempt, struct stored *stored,
                             struct token *token)
{
    if (!get_tokens_for_key(error, attempt, 0, stored, token))
        return false;

    int64_t correction = token->issued.seconds - clock_wall_ms() / 1000;
    if (correction >= -MAX_NONCE_AHEAD && correction <= CLOCK_SKEW)
        return true;
    cli_print(stderr,
              "This machine's clock is %" PRId64 " s %s the provider's. To correct for that, sign in once more.",
              (int64_t)llabs(correction), correction > 0 ? "behind" : "ahead of");
    if (!get_tokens_for_key(error, attempt, correction, stored, token))
        return false;
    if (llabs(token->issued.seconds - clock_wall_ms() / 1000 - correction) <= MAX_NONCE_AHEAD)
        return true;
    error_set(error, REASON_UNAVAILABLE, "this machine's clock, or the provider's, jumped between the two sign-ins");
    return ADVISE(error, "run login again");
}

static bool save(struct error *error, const struct profile *profile, const struct profile_edit *edit,
                 const struct stored *stored)
{
    struct store store;

    if (!store_open(error, profile, &store))
        return false;

    bool ok = store_reserve(error, &store) && edit_save(error, edit) && store_write(error, &store, stored);
    store_take_refusal(&store);
    store_close(&store);
    return ok;
}

/* Nothing is saved before the provider has given tokens, so a mistyped option leaves no trace. */
static bool sign_in(struct error *error, struct sign_in_attempt *attempt, const struct profile_edit *edit)
{
    struct stored stored;
    struct token token;

    if (!crypto_start(error) || !issuer_open(error, attempt->profile, &attempt->issuer))
        return false;

    bool has_tokens;
    if (attempt->profile->bound_client_id)
        has_tokens = get_bound_tokens(error, attempt, &stored, &token);
    else if (by_device)
        has_tokens = get_tokens(error, attempt, NULL, &stored, &token);
    else
        has_tokens = get_tokens(error, attempt, base64url_random(NONCE_BYTES), &stored, &token);
    if (!has_tokens || !save(error, attempt->profile, edit, &stored))
        return false;
    report(attempt, &stored, &token);
    return true;
}

static int login(char **arguments)
{
    const struct profile *old = NULL;
    struct profile_edit edit;
    struct error error;

    given.name = arguments[0];
    if (login_options_problem(&given))
        return cli_bad_usage(&login_command, login_options_problem(&given));

    struct sign_in_attempt attempt = {.profile = login_options_apply(&error, given, &edit, &old)};
    if (!attempt.profile)
        return cli_fail(&error, EXIT_CANNOT_TELL);
    if (!attempt.profile->issuer_url)
        return cli_bad_usage(&login_command, "this profile has no issuerUrl, so it needs no login");
    if (by_device && attempt.profile->bound_client_id)
        return cli_bad_usage(&login_command, "a bound profile cannot use --device; open the link in any browser, and "
                                             "paste the address at which it ends. Add --bearer only if the hosts have "
                                             "this client as clientId");

    cli_forbid_core_file();
    if (!sign_in(&error, &attempt, &edit)) {
        cli_fail(&error, EXIT_NO);
        if (edit.text)
            cli_print(stderr, "The options were not saved, so give them all again at the next try.");
        if (error.reason == REASON_NO_ROLE) /* the provider has refused the user */
            return EXIT_NO;
        return EXIT_CANNOT_TELL;
    }
    fflush(stdout);
    report_change(old, attempt.profile);
    warn_if_shadowed(&edit.profiles, attempt.profile);
    return EXIT_YES;
}

static const struct cli_option options[] = {
    {"device", NULL, "sign in with a code on another device; not for a bound profile", .flag = &by_device},
    {"issuer", "URL", "write a profile for this provider", .value = &given.issuer_url},
    {"client-id", "ID", "its client at the provider", .value = &given.client_id},
    {"bearer", NULL, "send its tokens bare, for hosts that have it as clientId", .flag = &given.as_bearer},
    {"host", "PATTERN", "hosts that get the token; may be repeated", .values = &given.hosts},
    {"scope", "SCOPE", "a scope to ask for; may be repeated", .values = &given.scopes},
    {"redirect-url", "URL", "where the browser comes back (http://127.0.0.1/callback)", .value = &given.redirect_url},
    {"client-secret-file", "FILE", "the client's secret, if the provider demands one",
     .value = &given.client_secret_file},
    {"ca-file", "FILE", "the provider's CA, if the system does not trust it", .value = &given.ca_file},
    {0},
};

const struct command login_command = {
    .name = "login",
    .usage = "[NAME] [--device] [--issuer URL --client-id ID [--bearer] --host PATTERN...]",
    .summary = "Sign in at a provider, once.",
    .options = options,
    .uses_helper = true,
    .takes_name = true,
    .run = login,
};
