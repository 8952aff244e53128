/* Mistakes in ownAccount that would shut everyone out, or give one account to two people. */
#include "cli/admin/check.h"
#include "common/util/text.h"
#include "host/accounts/own_account.h"

/* Why no username of the source gets an account by this pattern; or NULL. */
static const char *pattern_mistake(const struct source *source, const char *pattern)
{
    const char *prefix = check_username_prefix(source), *start = text_slice(pattern, strcspn(pattern, "*"));
    const char *in_account = text_after(prefix, start), *in_claim = text_after(start, prefix);

    if (!in_claim && (!in_account || strpbrk(in_account, ":/#")))
        return xformat("its usernames start with \"%s\"; start the pattern with that", prefix);
    if (in_claim && strchr(in_claim, ':') && check_has_addresses(source))
        return xformat("its usernames do not start with \"%s\"; remove that, or set usernamePrefix", start);

    const char *rest = pattern + strlen(in_claim ? prefix : start);
    if (source->lowercase_username && !text_is(rest, text_lowercase(rest)))
        return "it has lowercaseUsername; write the pattern in lower case";
    return NULL;
}

void check_own_accounts(const struct config *config, struct list *errors)
{
    for (size_t i = 0; i < config->sources.count; i++) {
        const struct source *source = config->sources.at[i];
        const struct own_account *own = source->own_account;
        struct error error;

        if (!own)
            continue;
        for (size_t j = 0; j < own->match.count; j++) {
            const char *pattern = own->match.at[j], *mistake = pattern_mistake(source, pattern);

            if (mistake)
                check_warn(errors, tree_place(own->node, "match"), "\"%s\" can never fit the source \"%s\", since %s",
                           pattern, source->name, mistake);
        }
        if (own->earlier_issuer)
            check_warn(errors, tree_place(own->node, "memberOf"),
                       "the issuers \"%s\" and \"%s\" have the same memberOf, so a name from either could mean one "
                       "account; give each its own group",
                       own->earlier_issuer, source->name);
        if (!own_account_check_source(&error, source, NULL))
            check_warn(errors, own->node, "%s", error_message(&error));
    }
}
