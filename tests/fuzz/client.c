/* What `login` reads: client.yaml, the kept tokens, and the browser's request. */
#include "cli/tokens/sign_in.h"
#include "tests/fuzz/fuzz.h"

#define FILE_NAME "/fuzz/client.yaml"

bool fuzz_profiles(struct error *error, struct bytes input)
{
    struct list profiles = {0};

    if (!profiles_parse(error, FILE_NAME, input, &profiles)) {
        EXPECT(failure_has_place(error, FILE_NAME));
        return false;
    }
    FOR_EACH (const struct profile *profile, &profiles) {
        EXPECT(text_is_word(profile->name) && !strchr(profile->name, '/') && *profile->name != '.');
        EXPECT(profile_named(&profiles, profile->name) == profile);
        EXPECT(!profile->issuer_url || (text_is_https(profile->issuer_url) && profile->client_id));
        EXPECT(!profile->redirect_url || (text_is_word(profile->redirect_url) && !strchr(profile->redirect_url, '@')));
    }
    return true;
}

bool fuzz_stored(struct error *error, struct bytes input)
{
    struct stored stored, again;

    if (!stored_parse(input, &stored)) {
        EXPECT(!stored.issuer_url && !stored.refresh_token);
        return FAIL(error, REASON_MALFORMED, "nothing is kept");
    }
    EXPECT(stored_parse(bytes_of(stored_format(&stored)), &again));
    EXPECT(text_is(again.id_token, stored.id_token) && text_is(again.issuer_url, stored.issuer_url));
    EXPECT(!stored.key || (text_is(again.key, stored.key) && text_is(again.sign_in, stored.sign_in) &&
                           again.signed_in_at == stored.signed_in_at && again.received_at == stored.received_at));
    EXPECT(!stored.refresh_token || text_is(again.refresh_token, stored.refresh_token));
    return true;
}

bool fuzz_redirect(struct error *error, struct bytes input)
{
    struct redirect redirect;

    if (!redirect_parse(input.data, "/callback", "right", &redirect))
        return FAIL(error, REASON_MALFORMED, "not the redirect");
    EXPECT(text_after(input.data, "GET /callback?") && (strstr(input.data, "state=right") || strchr(input.data, '%')));
    EXPECT(redirect.code ? *redirect.code : *redirect.error);
    return true;
}
