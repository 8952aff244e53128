/* The people in this host's sessions and owners' records, and which of them a ban hits. */
#include <unistd.h>

#include "cli/admin/admin.h"
#include "common/util/text.h"
#include "host/policy/policy.h"
#include "host/sessions/rejudge.h"
#include "host/sessions/store.h"

struct tally {
    struct deny_index index;
    struct hits *hits;
    const void **counted; /* for each rule, the latest session or entry that it was tried on */
    struct map *places;   /* from a rule's address to its place in `counted` */
};

static struct list names_of(const struct identity *identity)
{
    struct list names = {0};

    list_add(&names, identity->username);
    list_extend(&names, &identity->recorded_names);
    return names;
}

static void add_names(struct sightings *seen, const struct identity *identity)
{
    const struct list names = names_of(identity);

    FOR_EACH (const char *name, &names)
        if (map_put(seen->has_username, text_lowercase(name), seen))
            list_add(&seen->usernames, name);
}

/* A ban may name the person as `sessions` shows them, as today's config does, or as their record does. */
static const struct identity *identity_of(const struct config *config, const struct map *owners,
                                          const struct session *session)
{
    struct identity *identity = xalloc(sizeof(*identity));

    if (config && file_is_same(session->config, config->node->file))
        recorded_identity_today(IGNORE_ERROR, config, session, identity);
    if (!identity->source)
        *identity = recorded_identity(session);
    identity->recorded_names = owner_index_names(owners, identity);
    list_add(&identity->recorded_names, session->username);
    return identity;
}

bool sightings_take(struct error *error, const struct config *config, struct sightings *out)
{
    *out = (struct sightings){.has_username = map_new()};

    bool read_all = roster_read(error, config, &out->roster);
    if (geteuid() == 0)
        read_all &= session_read_live(error, &(struct census){0}, &out->sessions);

    const struct map *owners = out->sessions.count ? owner_index_make() : NULL;
    for (size_t i = 0; i < out->sessions.count; i++) {
        list_add(&out->identities, identity_of(config, owners, out->sessions.at[i]));
        add_names(out, out->identities.at[i]);
    }
    FOR_EACH (const struct roster_entry *entry, &out->roster.entries) {
        const struct identity owner = roster_identity(entry);

        add_names(out, &owner);
    }
    return read_all;
}

bool sightings_have(const struct sightings *seen, const char *username)
{
    return map_get(seen->has_username, text_lowercase(username)) != NULL;
}

static bool is_called(const struct identity *identity, const char *username)
{
    const struct list names = names_of(identity);

    FOR_EACH (const char *name, &names)
        if (text_is_any_case(name, username))
            return true;
    return false;
}

struct list sightings_sessions_of(const struct sightings *seen, const char *username)
{
    struct list sessions = {0};

    for (size_t i = 0; i < seen->sessions.count; i++)
        if (is_called(seen->identities.at[i], username))
            list_add(&sessions, seen->sessions.at[i]);
    return sessions;
}

struct list sightings_accounts_of(const struct sightings *seen, const char *username)
{
    struct list entries = {0};

    FOR_EACH (const struct roster_entry *entry, &seen->roster.entries) {
        const struct identity owner = roster_identity(entry);

        if (is_called(&owner, username))
            list_add(&entries, entry);
    }
    return entries;
}

static bool holds(const struct deny_rule *rule, const struct identity *identity, const char *token_id)
{
    const struct list one = {.at = (const void *[]){rule}, .count = 1};

    return identity->claims && deny_evaluate_rules(IGNORE_ERROR, &one, identity, token_id) == RULE_HOLDS;
}

static bool locks_owner(const struct deny_rule *rule, const struct roster_entry *entry)
{
    const struct identity owner = roster_identity(entry);

    return deny_rule_locks_account(rule) && holds(rule, &owner, NULL);
}

/* The rules that have this username, and the rules that have another name or the `sub` of the same owner. */
struct list sightings_rules_against(const struct sightings *seen, const struct config *config, const char *username)
{
    const struct list entries = sightings_accounts_of(seen, username);
    struct list rules = {0};

    FOR_EACH (const struct deny_rule *rule, &config->deny) {
        bool is_against = false;

        FOR_EACH (const char *user, &rule->users)
            is_against |= text_is_any_case(user, username);
        FOR_EACH (const struct roster_entry *entry, &entries)
            is_against |= locks_owner(rule, entry);
        if (is_against)
            list_add(&rules, rule);
    }
    return rules;
}

/* Either `session` or `entry` is NULL. */
static void count_one(const struct tally *tally, const struct identity *identity, const struct session *session,
                      const struct roster_entry *entry)
{
    const struct block *mark = arena_mark();
    const void *item = entry;
    const char *token_id = NULL;

    if (session) {
        item = session;
        token_id = session->token_id;
    }

    const struct list rules = deny_index_candidates(&tally->index, identity, token_id);
    FOR_EACH (const struct deny_rule *rule, &rules) {
        const void **counted = (const void **)map_get(tally->places, xformat("%p", (const void *)rule));
        struct hits *hits = &tally->hits[counted - tally->counted];

        if (*counted == item)
            continue;
        *counted = item;
        if (session)
            hits->sessions += holds(rule, identity, session->token_id);
        else
            hits->accounts += locks_owner(rule, entry);
    }
    arena_release(mark);
}

const struct hits *hits_count(const struct sightings *seen, const struct config *config)
{
    const struct tally tally = {
        .index = deny_index_make(&config->deny),
        .hits = xalloc(config->deny.count * sizeof(*tally.hits)),
        .counted = xalloc(config->deny.count * sizeof(*tally.counted)),
        .places = map_new(),
    };

    for (size_t i = 0; i < config->deny.count; i++)
        map_put(tally.places, xformat("%p", config->deny.at[i]), &tally.counted[i]);
    for (size_t i = 0; i < seen->sessions.count; i++)
        if (file_is_same(((const struct session *)seen->sessions.at[i])->config, config->node->file))
            count_one(&tally, seen->identities.at[i], seen->sessions.at[i], NULL);
    FOR_EACH (const struct roster_entry *entry, &seen->roster.entries) {
        const struct identity owner = roster_identity(entry);

        count_one(&tally, &owner, NULL, entry);
    }
    return tally.hits;
}

const char *hits_in_words(size_t sessions, size_t accounts)
{
    return xformat("%zu session%s and %zu account%s", sessions, cli_plural(sessions), accounts, cli_plural(accounts));
}
