#include "tools/cli/profile/signed_in.h"

#include <signal.h>

#include "common/base/text.h"
#include "tools/cli/profile/issuer.h"
#include "tools/cli/profile/store.h"

enum {
    LOGIN_SECONDS = 2, /* until the host looks at it */
};

/* A very short-lived token is fresh for half its life. Otherwise each caller would renew it. */
static bool is_fresh(const char *text)
{
    struct token token;
    int64_t margin = FRESH_SECONDS;

    if (!token_parse(IGNORE_ERROR, text, &token))
        return false;

    int64_t half_life = (token.expires.seconds - token.issued.seconds) / 2;
    if (token.issued.present && half_life >= 0 && half_life < margin)
        margin = half_life;
    return !token_has_expired(&token, clock_wall_ms() / 1000 + margin);
}

static bool advise_login(struct error *error, const struct profile *profile)
{
    return ADVISE(error, "run: pam-k8s-oidc login %s", profile->name);
}

static bool take_id_token(struct error *error, const struct profile *profile, const char *text, struct stored *stored)
{
    struct token before, after;

    if (!issuer_check_token(error, profile, text, NULL, &after))
        return false;
    if (token_parse(IGNORE_ERROR, stored->id_token, &before) &&
        !text_is(json_text(before.claims, "sub"), json_text(after.claims, "sub")))
        return FAIL(error, REASON_MALFORMED, "the new id_token's \"sub\" is another person's");
    stored->id_token = text;
    return true;
}

/* Keeps a new refresh token even if it fails, because the old one may be spent. */
static bool refresh(struct error *error, const struct profile *profile, struct stored *stored)
{
    const char *fields = xformat("grant_type=refresh_token&refresh_token=%s", text_form_encode(stored->refresh_token));
    struct issuer issuer;
    bool refused;

    if (!issuer_open(error, profile, &issuer))
        return false;

    const json_t *reply = issuer_ask(error, &issuer, fields, stored->refresh_token, &refused);
    if (!reply)
        return refused ? advise_login(error, profile) : ADVISE(error, "try again later");
    if (json_filled_text(reply, "refresh_token"))
        stored->refresh_token = json_text(reply, "refresh_token");
    return take_id_token(error, profile, json_filled_text(reply, "id_token"), stored) || advise_login(error, profile);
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

static bool make_fresh(struct error *error, const struct profile *profile, const struct store *store, int64_t start_ms,
                       struct stored *stored)
{
    sigset_t all, before;

    if (!stored_is_for(stored, profile)) {
        error_set(error, REASON_CONFIG, "you are not signed in");
        return advise_login(error, profile);
    }
    if (is_fresh(stored->id_token))
        return true;
    if (!stored->refresh_token) {
        error_set(error, REASON_EXPIRED, "the id_token has run out, and the provider gave no refresh token");
        return advise_login(error, profile);
    }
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
static bool still_serves(const struct stored *stored, const struct profile *profile)
{
    struct token token;

    return stored_is_for(stored, profile) && token_parse(IGNORE_ERROR, stored->id_token, &token) &&
           !token_has_expired(&token, clock_wall_ms() / 1000 + LOGIN_SECONDS);
}

const char *signed_in_token(struct error *error, const struct profile *profile)
{
    int64_t start_ms = clock_wall_ms();
    struct stored stored = {0};
    struct store store;

    if (!store_open(error, profile, &store))
        return NULL;

    bool ok = store_read(error, &store, &stored);
    const struct stored before = stored;
    /* If the provider has given new tokens, the failure may be that they were not saved. That must show. */
    if (ok && !make_fresh(error, profile, &store, start_ms, &stored))
        ok = stored.id_token == before.id_token && stored.refresh_token == before.refresh_token &&
             still_serves(&stored, profile);
    store_close(&store);
    return ok ? stored.id_token : NULL;
}
