/* The keys of `ownAccount`, and their checks. */
#include <stdlib.h>

#include "common/nolibs/provisional.h"
#include "host/config/schema.h"

/* systemd's list of uid ranges leaves this one unused. It is above those of containers and of /etc/subuid. */
static const struct uid_range default_uid_range = {1879048192, 2147352575};

/* 0 for anything but a plain number. YAML may read a leading 0 as octal. */
static long long read_uid(const struct entry *entry)
{
    const char *text = entry->value->text;

    return text && *text != '0' && text_only(text, DIGITS) ? strtoll(text, NULL, 10) : 0;
}

static bool read_uid_range(struct error *error, const char *key, const struct node *value, void *out)
{
    bool is_pair = value->kind == NODE_LIST && value->count == 2;
    long long first = is_pair ? read_uid(value->first) : 0, last = is_pair ? read_uid(value->first->next) : 0;

    if (!provisional_range_is_valid(first, last))
        return TREE_FAIL(error, value,
                         "%s must be the first and the last uid, as in [2000000, 2999999]; keep it within %d to %d, "
                         "and leave out 65534 and 65535",
                         key, LOWEST_NEW_UID, HIGHEST_NEW_UID);
    *(struct uid_range *)out = (struct uid_range){(uid_t)first, (uid_t)last};
    return true;
}

static bool finish_own_account(struct error *error, void *object)
{
    struct own_account *own = object;

    for (size_t i = 0; i < own->match.count; i++) {
        const char *star = strchr(own->match.at[i], '*');

        if (!star || strchr(star + 1, '*'))
            return TREE_FAIL(error, tree_place(own->node, "match"),
                             "match needs exactly one \"*\" in each pattern; put it in place of the account's name, as "
                             "in \"*@example.com\"");
    }
    if (own->shell && !provisional_path_is_valid(own->shell))
        return TREE_FAIL(error, tree_place(own->node, "shell"),
                         "shell must be an absolute path without \":\"; write it as in /bin/bash");
    if (!own->uid_range.first)
        own->uid_range = default_uid_range;
    return true;
}

static const struct field fields[] = {
    {"match", FIELD_TEXTS, offsetof(struct own_account, match), .flags = REQUIRED | NOT_EMPTY | OR_ONE},
    {"memberOf", FIELD_TEXT, offsetof(struct own_account, member_of), .flags = REQUIRED},
    {"create", FIELD_BOOL, offsetof(struct own_account, create)},
    {"uidRange", FIELD_CUSTOM, offsetof(struct own_account, uid_range), .read = read_uid_range},
    {"shell", FIELD_TEXT, offsetof(struct own_account, shell)},
    {0},
};

const struct schema own_account_schema = {"ownAccount", sizeof(struct own_account), fields,
                                          .finish = finish_own_account};

static void note_shared_groups(const struct config *config)
{
    struct map *issuers_by_group = map_new();

    for (size_t i = 0; i < config->sources.count; i++) {
        const struct source *source = config->sources.at[i];
        struct own_account *own = (struct own_account *)source->own_account;

        if (!own || source->is_cluster)
            continue;
        own->earlier_issuer = map_get(issuers_by_group, own->member_of);
        if (!own->earlier_issuer)
            map_put(issuers_by_group, own->member_of, source->name);
    }
}

/* sshd needs the account's uid and group before it has the token, which would say whose they are. */
bool finish_own_accounts(struct error *error, const struct config *config)
{
    const struct source *first = NULL;

    note_shared_groups(config);
    for (size_t i = 0; i < config->sources.count; i++) {
        const struct source *source = config->sources.at[i];

        if (!source->own_account || !source->own_account->create)
            continue;
        if (first)
            return TREE_FAIL(
                error, tree_place(source->own_account->node, "create"),
                "only one source may have create, and \"%s\" has it too, at %s; remove it from one of them",
                first->name, tree_where(first->own_account->node));
        first = source;
    }
    return true;
}
