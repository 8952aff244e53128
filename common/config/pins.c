/*
 * Anyone can get a token from GitHub Actions, gitlab.com or Google, with the audience of their choice. A
 * binding on such an issuer must be pinned to something that a stranger cannot have.
 */
#include <string.h>

#include "common/base/text.h"
#include "common/config/rule.h"
#include "common/config/shapes.h"

static const struct {
    const char *host, *example;
} public_issuers[] = {
    {"token.actions.githubusercontent.com", "repository: OWNER/NAME"},
    {"gitlab.com", "project_path: GROUP/NAME"},
    {"accounts.google.com", "hd: example.com"},
};

static const struct {
    const char *name;
    bool starts_with_owner; /* so a glob that is literal through the first "/" pins it */
} pin_claims[] = {
    {"sub", true},
    {"repository", true},
    {"project_path", true},
    {"namespace_path", true},
    {"email", false},
    {"hd", false},
    {"repository_id", false},
    {"repository_owner", false},
    {"repository_owner_id", false},
    {"project_id", false},
    {"namespace_id", false},
};

/* An example of a pin if the source is a public issuer, else NULL. */
static const char *public_example(const struct source *source)
{
    for (size_t i = 0; i < source->issuers.count; i++) {
        const char *issuer = source->issuers.at[i], *host = text_after(issuer, "https://");

        for (size_t j = 0; j < COUNT(public_issuers); j++) {
            const char *rest = text_after(host ? host : issuer, public_issuers[j].host);

            if (text_is(rest, "") || text_is(rest, "/"))
                return public_issuers[j].example;
        }
    }
    return NULL;
}

static bool pins_every_test(const struct rule *rule, bool starts_with_owner)
{
    for (size_t i = 0; i < rule->tests.count; i++) {
        const struct rule_test *test = rule->tests.at[i];
        size_t literal = strcspn(test->text, "*");

        if (test->kind == RULE_GLOB && test->text[literal] && !(starts_with_owner && memchr(test->text, '/', literal)))
            return false;
    }
    return true;
}

static bool has_pin(const struct list *rules)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = rules->at[i];

        for (size_t j = 0; j < COUNT(pin_claims); j++)
            if (text_is(rule->claim + (*rule->claim == '/'), pin_claims[j].name) &&
                pins_every_test(rule, pin_claims[j].starts_with_owner))
                return true;
    }
    return false;
}

bool check_pinned(struct job *job, const struct source *source, const struct binding *binding)
{
    const char *example = public_example(source);

    /* `groups` would let in others than the `users` beside it. */
    if (!example || (tree_get(binding->node, "users") && binding->groups.count == 0) || has_pin(&binding->claims) ||
        has_pin(&source->required_claims))
        return true;
    return TREE_FAIL(job, binding->node,
                     "anyone can get a token from %s, and neither this binding nor the issuer \"%s\" has a pin; add "
                     "users, or a rule such as {%s} under claims or requiredClaims",
                     source->issuer_url, source->name, example);
}
