/* The keys of `ownAccount`, and their checks. */
#include "common/config/schema.h"

static bool finish_own_account(struct error *error, void *object)
{
    const struct own_account *own = object;
    const char *star = strchr(own->match, '*');

    if (star && !strchr(star + 1, '*'))
        return true;
    return TREE_FAIL(error, tree_place(own->node, "match"),
                     "match needs exactly one \"*\"; put it in place of the account's name, as in \"*@example.com\"");
}

static const struct field fields[] = {
    {"match", FIELD_TEXT, offsetof(struct own_account, match), .flags = REQUIRED},
    {"memberOf", FIELD_TEXT, offsetof(struct own_account, member_of), .flags = REQUIRED},
    {0},
};

const struct schema own_account_schema = {"ownAccount", sizeof(struct own_account), fields,
                                          .finish = finish_own_account};

bool finish_own_accounts(struct error *error, const struct config *config)
{
    (void)error;
    (void)config;
    return true;
}
