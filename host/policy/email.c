#include "host/policy/email.h"

#include "common/util/text.h"
#include "host/config/rule.h"

/* Some providers, JumpCloud among them, send the flag as a string. */
static bool is_flagged_verified(const struct source *source, const json_t *claims)
{
    const json_t *flag = json_object_get(claims, "email_verified");

    if (!flag)
        return source->assume_email_verified;
    return json_is_true(flag) || text_is(json_string_value(flag), "true");
}

/*
 * A private Google account can be opened with any address, and stays "verified" after its owner has lost the
 * mailbox. Google vouches only for its own addresses, and for Workspace accounts, which have `hd`.
 */
static bool is_private_google_account(const json_t *claims)
{
    static const char *const own[] = {"@gmail.com", "@googlemail.com", ".gserviceaccount.com"};
    const char *issuer = json_text(claims, "iss"), *address = json_text(claims, "email");
    const char *domain = json_text(claims, "hd");

    if (!text_is(issuer, "https://accounts.google.com") && !text_is(issuer, "accounts.google.com"))
        return false;
    for (size_t i = 0; address && i < COUNT(own); i++)
        if (text_ends(text_lowercase(address), own[i]))
            return false;
    return !domain || !*domain;
}

bool email_is_unverified(const struct source *source, const json_t *claims, const char *name)
{
    if (!rule_names_email(name) || json_is_absent(json_object_get(claims, "email")))
        return false;
    return !is_flagged_verified(source, claims) || is_private_google_account(claims);
}

void email_describe(const struct source *source, const json_t *claims, struct error *out)
{
    const json_t *flag = json_object_get(claims, "email_verified");

    if (is_flagged_verified(source, claims)) {
        out->expected = "an address of Google's own, or the claim \"hd\"";
        out->actual = xformat("%s without \"hd\"", json_show(json_object_get(claims, "email")));
        out->fix = "this is a private Google account; sign in with the Google Workspace account for that address";
        return;
    }
    out->expected = "\"email_verified\": true";
    out->actual = json_show(flag);
    out->fix = flag ? "verify the address at the provider"
                    : "set assumeEmailVerified: true only if the provider checks every address";
}
