/* ownAccount's `match`: from a username to the name of an account, and back. */
#include "common/util/text.h"
#include "host/policy/policy.h"

static const char *part_under_star(const char *pattern, const char *username)
{
    size_t before = strcspn(pattern, "*"), fixed = strlen(pattern) - 1, size = strlen(username);

    if (size <= fixed || !text_glob(pattern, username))
        return NULL;
    return text_slice(username + before, size - fixed);
}

const char *match_account_of(const struct own_account *own, const char *username)
{
    if (!own)
        return NULL;
    FOR_EACH (const char *pattern, &own->match) {
        const char *account = part_under_star(pattern, username);

        if (account)
            return account;
    }
    return NULL;
}

const char *match_username_of(const struct own_account *own, const char *account)
{
    const char *pattern = own->match.at[0];
    int before = (int)strcspn(pattern, "*");

    return xformat("%.*s%s%s", before, pattern, account, pattern + before + 1);
}

int match_find(const struct own_account *own, const char *username, const char *account)
{
    for (size_t i = 0; i < own->match.count; i++)
        if (text_is(part_under_star(own->match.at[i], username), account))
            return (int)i;
    return -1;
}
