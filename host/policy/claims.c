/* Applies claim rules, and decides whether a token's `email` may be believed. */
#include "common/oidc/token.h"
#include "common/util/near_miss.h"
#include "common/util/text.h"
#include "host/config/config.h"
#include "host/policy/policy.h"

/* A rule that denies ignores ASCII case, and cannot tell if it compares a name with a number or a boolean. */
enum purpose {
    TO_DENY,
    TO_ALLOW,
};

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
    if (flag)
        out->fix = "verify the address at the provider";
    else
        out->fix = "set assumeEmailVerified: true only if the provider checks every address";
}

static enum rule_result result_of(bool holds)
{
    return holds ? RULE_HOLDS : RULE_FAILS;
}

static const char *folded(const char *text, enum purpose purpose)
{
    if (purpose == TO_DENY)
        return text_lowercase(text);
    return text;
}

/* Whether `text` spells a value of the same type as `value`, which is a boolean or an integer. */
static bool has_type_of(const json_t *value, const char *text)
{
    if (json_is_boolean(value))
        return text_is_any_case(text, "true") || text_is_any_case(text, "false");
    if (*text == '-')
        text++;
    return text_only(text, DIGITS);
}

/* A real number is never compared: it can be written in several ways, and may have been rounded. */
static enum rule_result equals(const json_t *value, const char *text, enum purpose purpose)
{
    const char *actual = json_string_value(value);
    bool is_boolean_or_integer = json_is_boolean(value) || json_is_integer(value);

    if (is_boolean_or_integer && (purpose == TO_ALLOW || has_type_of(value, text)))
        actual = json_show(value);
    if (!actual)
        return RULE_CANNOT_TELL;
    if (purpose == TO_DENY)
        return result_of(text_is_any_case(text, actual));
    return result_of(text_is(text, actual));
}

/* For alternatives: one that holds is enough, and all must fail for the whole to fail. */
static enum rule_result either(enum rule_result a, enum rule_result b)
{
    return a > b ? a : b;
}

static enum rule_result test_value(const struct rule_test *test, const json_t *value, enum purpose purpose)
{
    enum rule_result result = RULE_FAILS;

    if (test->kind == RULE_GLOB && !json_is_string(value))
        return RULE_CANNOT_TELL;
    if (test->kind == RULE_GLOB)
        return result_of(text_glob(folded(test->text, purpose), folded(json_string_value(value), purpose)));
    if (test->kind == RULE_VALUE || json_is_string(value))
        return equals(value, test->text, purpose);
    if (!json_is_array(value))
        return RULE_CANNOT_TELL;
    for (size_t i = 0; i < json_array_size(value); i++)
        result = either(result, equals(json_array_get(value, i), test->text, purpose));
    return result;
}

static enum rule_result test_claim(const struct rule *rule, const json_t *claims, enum purpose purpose)
{
    const json_t *value = token_claim(claims, rule->claim);
    enum rule_result result = RULE_FAILS;

    if (!value)
        return RULE_CANNOT_TELL;
    FOR_EACH (const struct rule_test *test, &rule->tests)
        result = either(result, test_value(test, value, purpose));
    return result;
}

enum rule_result rule_evaluate(const struct source *source, const struct rule *rule, const json_t *claims)
{
    if (email_is_unverified(source, claims, rule->claim))
        return RULE_CANNOT_TELL;
    return test_claim(rule, claims, TO_ALLOW);
}

enum rule_result rule_evaluate_for_deny(const struct rule *rule, const json_t *claims)
{
    return test_claim(rule, claims, TO_DENY);
}

const struct rule *claims_failing_rule(const struct source *source, const struct list *rules, const json_t *claims)
{
    FOR_EACH (const struct rule *rule, rules)
        if (rule_evaluate(source, rule, claims) != RULE_HOLDS)
            return rule;
    return NULL;
}

/* For `realm_access.roles`, the pointer `/realm_access/roles` if the token has that; else NULL. */
static const char *pointer_meant(const char *name, const json_t *claims)
{
    const struct list steps = text_split(name, "./");
    const char *pointer = xformat("/%s", list_join(&steps, "/"));

    return token_claim(claims, pointer) ? pointer : NULL;
}

void claims_describe(const struct source *source, const struct rule *rule, const json_t *claims, struct error *out)
{
    const json_t *value = token_claim(claims, rule->claim);
    const char *pointer = value ? NULL : pointer_meant(rule->claim, claims);
    struct list texts = {0};

    /* If the value fits, the rule failed only because the address is not verified. */
    if (test_claim(rule, claims, TO_ALLOW) == RULE_HOLDS) {
        email_describe(source, claims, out);
        return;
    }
    out->expected = rule_show(rule);
    out->actual = json_show(value);
    if (pointer)
        out->fix = xformat("the claim is nested, so name it %s", pointer);
    FOR_EACH (const struct rule_test *test, &rule->tests) {
        list_add(&texts, test->text);
        if (test_value(&(struct rule_test){.kind = RULE_CONTAINS, .text = test->text}, value, TO_ALLOW) == RULE_HOLDS)
            out->fix = xformat("the claim is an array, so write {contains: \"%s\"}", test->text);
        else if (test_value(&(struct rule_test){.kind = RULE_GLOB, .text = test->text}, value, TO_ALLOW) == RULE_HOLDS)
            out->fix = xformat("\"*\" is literal unless you write {glob: \"%s\"}", test->text);
    }
    if (!out->fix && json_is_string(value))
        out->fix = near_miss(&texts, json_string_value(value));
}

bool claims_require(struct error *error, const struct source *source, const json_t *claims)
{
    const struct rule *rule = claims_failing_rule(source, &source->required_claims, claims);

    if (!rule)
        return true;
    error_set(error, REASON_CLAIM, "the rule for \"%s\" in requiredClaims does not hold", rule->claim);
    claims_describe(source, rule, claims, error);
    if (!error->fix)
        error_advise(error, "use a token that has this claim, or change the rule");
    return false;
}
