/* The tokens that `login` has stored for a profile: whether they are fresh, and renewing them under the lock. */
#include "cli/tokens/child.h"
#include "cli/tokens/sign_in.h"
#include "common/oidc/bound.h"
#include "common/util/text.h"

enum {
    LOGIN_SECONDS = 2, /* from sending a token until the host checks it */
    EARLY_IAT_SECONDS = 5 * 60,
};

static int64_t lifetime(const struct token *token)
{
    return token->expires.seconds - token->issued.seconds;
}

/* By how much `iat` may be early. Entra ID sets it five minutes early, and its tokens last over ten minutes. */
static int64_t earliness(const struct token *token)
{
    return lifetime(token) > 2L * EARLY_IAT_SECONDS ? EARLY_IAT_SECONDS : 0;
}

int64_t signed_in_expiry(const struct stored *stored, const struct token *token)
{
    int64_t ahead = stored->received_at - token->issued.seconds;

    if (!stored->received_at || !token->issued.present)
        return token->expires.seconds;
    /* If the token came when its `iat` says, the two clocks agree. */
    if (ahead >= -FRESH_SECONDS && ahead <= earliness(token) + FRESH_SECONDS)
        return token->expires.seconds;
    return stored->received_at + lifetime(token);
}

/* This machine's clock may have been set back since the token came. Or it is slow, and an early `iat` hides that. */
static bool may_be_older_than_it_seems(const struct stored *stored, const struct token *token, int64_t margin)
{
    int64_t now = clock_wall_ms() / 1000;

    if (!token->issued.present)
        return false;
    if (!stored->received_at)
        return now + CLOCK_SKEW < token->issued.seconds;
    return now < stored->received_at || now + margin >= stored->received_at + lifetime(token) - earliness(token);
}

/* A very short-lived token is fresh for half its life. Otherwise each caller would renew it. */
static bool is_fresh(const struct stored *stored)
{
    int64_t now = clock_wall_ms() / 1000, margin = FRESH_SECONDS;
    struct token token;

    if (!token_parse(IGNORE_ERROR, stored->id_token, &token))
        return false;

    int64_t half_life = lifetime(&token) / 2;
    if (token.issued.present && half_life >= 0 && half_life < margin)
        margin = half_life;
    if (stored->refresh_token && may_be_older_than_it_seems(stored, &token, margin))
        return false;
    return now + margin < signed_in_expiry(stored, &token);
}

static bool advise_login(struct error *error, const struct profile *profile)
{
    return ADVISE(error, "run: pam-k8s-oidc login %s", profile->name);
}

static bool has_another_key(const struct stored *stored, const char *id_token)
{
    struct token token, first;

    if (!stored->key || !token_parse(IGNORE_ERROR, id_token, &token))
        return false;

    const char *nonce = key_nonce_find(token.claims);
    if (!nonce || !token_parse(IGNORE_ERROR, stored->sign_in, &first))
        return false;
    return !text_is(nonce, key_nonce_find(first.claims));
}

static bool explain_failed_refresh(struct error *error, const struct profile *profile, const struct reply *reply)
{
    if (issuer_explain_outage(error, reply) || reply->fault != FAULT_NONE)
        return false;
    /* A 500 that is no outage is Dex's refusal. Any other status may come from a proxy. */
    if (reply->status == 400 || reply->status == 401 || reply->status == 403 || reply->status == 500)
        return advise_login(error, profile);
    return ADVISE(error, TRY_LATER);
}

/* Even after a failure, `stored` may have a new refresh token. */
static bool refresh(struct error *error, const struct profile *profile, struct stored *stored)
{
    struct oidc_tokens tokens = {.id_token = stored->id_token, .refresh_token = stored->refresh_token};
    struct issuer issuer;
    struct reply reply;

    if (!issuer_open(error, profile, &issuer))
        return false;

    const struct deadline deadline = deadline_after(ISSUER_TIMEOUT_MS);
    enum refresh_result result = issuer_refresh(error, &issuer, &deadline, &tokens, &reply);
    if (result == REFRESH_FAILED)
        return explain_failed_refresh(error, profile, &reply);
    stored->refresh_token = tokens.refresh_token;
    if (result != REFRESH_DONE)
        return advise_login(error, profile);
    if (has_another_key(stored, tokens.id_token)) {
        error_set(error, REASON_MALFORMED, "the new id_token's \"nonce\" has the key of another sign-in");
        return advise_login(error, profile);
    }
    if (!text_is(tokens.id_token, stored->id_token))
        stored->received_at = clock_wall_ms() / 1000;
    stored->id_token = tokens.id_token;
    return true;
}

static bool renew(struct error *error, const struct profile *profile, const struct store *store, struct stored *stored)
{
    if (!store_reserve(error, store))
        return false;

    bool ok = refresh(error, profile, stored);
    stored->failure = NULL;
    if (!ok) {
        error_prefix(error, "cannot renew the id_token");
        stored->failure = error_message(error);
    }
    stored->failed_ms = clock_wall_ms();
    if (!store_write(error, store, stored))
        return false;
    return ok;
}

static bool check_sign_in(struct error *error, const struct profile *profile, const struct stored *stored)
{
    int64_t end = stored->signed_in_at + profile->max_sign_in_age;

    /* A profile may have been changed to bound or back. The tokens of a bound sign-in never go out bare. */
    if (!stored_is_for(stored, profile) || !stored->key != !profile->bound_client_id) {
        error_set(error, REASON_CONFIG, "you are not signed in");
        return advise_login(error, profile);
    }
    if (stored->key && clock_wall_ms() / 1000 > end) {
        error_set(error, REASON_EXPIRED, "your sign-in ended at %s (maxSignInAge)", date_format(end));
        return advise_login(error, profile);
    }
    return true;
}

static bool fail_as_run_out(struct error *error, const struct profile *profile)
{
    error_set(error, REASON_EXPIRED, "the id_token has run out, and the provider gave no refresh token");
    return advise_login(error, profile);
}

static bool make_fresh(struct error *error, const struct profile *profile, const struct store *store, int64_t start_ms,
                       struct stored *stored)
{
    if (!stored->refresh_token && is_fresh(stored))
        return true;
    if (!stored->refresh_token)
        return fail_as_run_out(error, profile);
    /* After a refusal, a new token may have the group that the person was just given. */
    if (!store_take_refusal(store) && is_fresh(stored))
        return true;
    /* Callers that waited for the lock share the renewal's failure. Otherwise their timeouts would add up. */
    if (stored->failure && stored->failed_ms >= start_ms && stored->failed_ms <= clock_wall_ms())
        return FAIL(error, REASON_UNAVAILABLE, "%s", stored->failure);

    /* Signals wait, so that Ctrl-C does not lose the provider's reply, and Ctrl-Z does not keep the lock. */
    const sigset_t mask = signals_block_all();
    bool ok = renew(error, profile, store, stored);
    signals_restore(&mask);
    return ok;
}

/* A token that could not be renewed may have a few seconds left. */
static bool still_serves(const struct stored *stored)
{
    struct token token;

    return token_parse(IGNORE_ERROR, stored->id_token, &token) &&
           clock_wall_ms() / 1000 + LOGIN_SECONDS < signed_in_expiry(stored, &token);
}

bool signed_in_tokens(struct error *error, const struct profile *profile, struct stored *out)
{
    int64_t start_ms = clock_wall_ms();
    struct store store;

    *out = (struct stored){0};
    if (!store_open(error, profile, &store))
        return false;

    bool ok = store_read(error, &store, out) && check_sign_in(error, profile, out);
    const struct stored before = *out;
    /* After a failure the old token may still serve. But not if the tokens have changed: they may not be saved. */
    if (ok && !make_fresh(error, profile, &store, start_ms, out))
        ok = out->id_token == before.id_token && out->refresh_token == before.refresh_token && still_serves(out);
    store_close(&store);
    return ok;
}

bool signed_in_peek(struct error *error, const struct profile *profile, struct stored *out)
{
    struct store store;

    *out = (struct stored){0};
    if (!store_open(error, profile, &store))
        return false;

    bool is_read = store_read(error, &store, out);
    store_close(&store);
    if (!is_read || !check_sign_in(error, profile, out))
        return false;
    if (!out->refresh_token && !still_serves(out))
        return fail_as_run_out(error, profile);
    return true;
}

const char *signed_in_name(const json_t *claims)
{
    if (json_filled_text(claims, "email"))
        return json_text(claims, "email");
    if (json_filled_text(claims, "preferred_username"))
        return json_text(claims, "preferred_username");
    return json_text(claims, "sub");
}

bool signed_in_has_unverified_email(const json_t *claims)
{
    const json_t *verified = json_object_get(claims, "email_verified");

    if (!json_filled_text(claims, "email"))
        return false;
    return json_is_false(verified) || text_is(json_string_value(verified), "false");
}
