/* The tokens that `login` has kept for a profile with an issuerUrl. */
#include <signal.h>

#include "cli/tokens/sign_in.h"
#include "common/oidc/bound.h"
#include "common/util/text.h"

enum {
    LOGIN_SECONDS = 2, /* until the host looks at it */
    EARLY_IAT_SECONDS = 5 * 60,
};

static int64_t lifetime(const struct token *token)
{
    return token->expires.seconds - token->issued.seconds;
}

/* How long before the real time `iat` may be. Entra ID, whose tokens last over ten minutes, sets it five minutes early.
 */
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

/* This machine's clock may have been set back since the token came, or be slow by just what an early `iat` hides. */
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

static bool has_another_key(const struct stored *stored, const struct token *token)
{
    const char *nonce = key_nonce_find(token->claims);
    struct token first;

    if (!stored->key || !nonce || !token_parse(IGNORE_ERROR, stored->sign_in, &first))
        return false;
    return !text_is(nonce, key_nonce_find(first.claims));
}

static bool take_id_token(struct error *error, const struct profile *profile, const char *text, struct stored *stored)
{
    struct token before, after;

    if (!issuer_check_token(error, profile, text, NULL, &after))
        return false;
    if (token_parse(IGNORE_ERROR, stored->id_token, &before) &&
        !text_is(json_text(before.claims, "sub"), json_text(after.claims, "sub")))
        return FAIL(error, REASON_MALFORMED, "the new id_token's \"sub\" is another person's");
    if (has_another_key(stored, &after))
        return FAIL(error, REASON_MALFORMED, "the new id_token's \"nonce\" has the key of another sign-in");
    if (after.issued.present && after.issued.seconds < before.issued.seconds)
        return FAIL(error, REASON_EXPIRED, "the provider gave an older id_token than the one that has run out");
    if (!text_is(text, stored->id_token))
        stored->received_at = clock_wall_ms() / 1000;
    stored->id_token = text;
    return true;
}

/* Any other reply may be a proxy's. 500 is Dex's, which issuer_explain_outage() has told from an outage. */
static bool may_be_refusal(const struct reply *reply)
{
    return reply->status == 400 || reply->status == 401 || reply->status == 403 || reply->status == 500;
}

/* Keeps a new refresh token even if it fails, because the old one may be spent. */
static bool refresh(struct error *error, const struct profile *profile, struct stored *stored)
{
    const char *fields = xformat("grant_type=refresh_token&refresh_token=%s", text_form_encode(stored->refresh_token));
    struct issuer issuer;
    struct reply reply;

    if (!issuer_open(error, profile, &issuer))
        return false;

    const json_t *tokens = issuer_ask(error, &issuer, fields, stored->refresh_token, &reply);
    if (!tokens && (issuer_explain_outage(error, &reply) || reply.fault != FAULT_NONE))
        return false;
    if (!tokens)
        return may_be_refusal(&reply) ? advise_login(error, profile) : ADVISE(error, TRY_LATER);
    if (json_filled_text(tokens, "refresh_token"))
        stored->refresh_token = json_text(tokens, "refresh_token");
    return take_id_token(error, profile, json_filled_text(tokens, "id_token"), stored) || advise_login(error, profile);
}

static bool renew(struct error *error, const struct profile *profile, const struct store *store, struct stored *stored)
{
    if (!store_reserve(error, store))
        return false;

    bool ok = refresh(error, profile, stored);
    if (!ok)
        error_prefix(error, "cannot renew the id_token");
    stored->failure = ok ? NULL : error_message(error);
    stored->failed_ms = clock_wall_ms();
    return store_write(error, store, stored) && ok;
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
    sigset_t all, before;

    if (!stored->refresh_token)
        return is_fresh(stored) || fail_as_run_out(error, profile);
    /* After a refusal, a new token may have the group that the person was just given. */
    if (!store_take_refusal(store) && is_fresh(stored))
        return true;
    /* Those who waited for a renewal share its failure. Otherwise each would wait for all the timeouts before it. */
    if (stored->failure && stored->failed_ms >= start_ms && stored->failed_ms <= clock_wall_ms())
        return FAIL(error, REASON_UNAVAILABLE, "%s", stored->failure);

    /* Signals wait, so that Ctrl-C does not lose the provider's reply, and Ctrl-Z does not keep the lock. */
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    bool ok = renew(error, profile, store, stored);
    sigprocmask(SIG_SETMASK, &before, NULL);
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
    /* If the provider has given new tokens, the failure may be that they were not saved. That must show. */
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
    return out->refresh_token || still_serves(out) || fail_as_run_out(error, profile);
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
