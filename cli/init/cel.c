#include "cli/init/cel.h"

#include <stdlib.h>
#include <string.h>

#include "common/util/text.h"

enum {
    MAX_DIGITS = 9 /* of a duration in a config */
};

/* What the placeholders of a form matched: see take_form(). */
struct captures {
    const char *name;
    struct list strings;
    long number;
};

/* Each take_ function returns the text after what it read, or NULL. */

static const char *take_name(const char *text, struct captures *captures)
{
    const size_t size = strspn(text, LOWER UPPER DIGITS "_");
    const char *name = text_slice(text, size);

    /* Kubernetes uses "__" to escape symbols in CEL names. */
    if (size == 0 || strchr(DIGITS, *text) || strstr(name, "__"))
        return NULL;
    if (captures->name && !text_is(captures->name, name))
        return NULL;
    captures->name = name;
    return text + size;
}

/* Only a string without escapes. */
static const char *take_string(const char *text, struct captures *captures)
{
    if (*text != '\'' && *text != '"')
        return NULL;

    const size_t size = strcspn(text + 1, (char[]){*text, '\\', '\r', '\n', '\0'});
    if (text[1 + size] != *text)
        return NULL;
    list_add(&captures->strings, text_slice(text + 1, size));
    return text + size + 2;
}

static const char *take_strings(const char *text, struct captures *captures)
{
    for (;;) {
        text = take_string(text, captures);
        if (!text)
            break;
        text += strspn(text, SPACES);
        if (*text != ',')
            break;
        text += 1 + strspn(text + 1, SPACES);
        if (*text == ']')
            break;
    }
    return text;
}

static const char *take_number(const char *text, struct captures *captures)
{
    const size_t size = strspn(text, DIGITS);

    if (size == 0 || size > MAX_DIGITS || *text == '0')
        return NULL;
    captures->number = strtol(text, NULL, 10);
    return text + size;
}

/*
 * In a form, a space is any white space or none. "@" is a name, and the same name each time. "$" is a string,
 * "*" is strings with commas between them, and "#" is a number above zero.
 */
static const char *take_form(const char *text, const char *form, struct captures *captures)
{
    text += strspn(text, SPACES);
    for (; text && *form; form++) {
        if (*form == ' ')
            text += strspn(text, SPACES);
        else if (*form == '@')
            text = take_name(text, captures);
        else if (*form == '$')
            text = take_string(text, captures);
        else if (*form == '*')
            text = take_strings(text, captures);
        else if (*form == '#')
            text = take_number(text, captures);
        else
            text = *text == *form ? text + 1 : NULL;
    }
    return text ? text + strspn(text, SPACES) : NULL;
}

static bool has_form(const char *text, const char *form, struct captures *captures)
{
    *captures = (struct captures){0};
    return text_is(take_form(text, form, captures), "");
}

static bool refuse(struct error *error, const char *path, const struct node *expression, const char *forms)
{
    return TREE_FAIL(error, expression,
                     "cannot convert %s.expression; this module has no CEL, and init converts only %s. Remove the "
                     "expression from a copy of the file. Then write the same rule by hand in the new config",
                     path, forms);
}

bool cel_mapping(struct error *error, const char *path, const struct node *expression, const char **claim,
                 const char **prefix)
{
    struct captures captures;

    if (!has_form(expression->text, "claims.@", &captures) && !has_form(expression->text, "$ + claims.@", &captures))
        return refuse(error, path, expression, "claims.NAME and 'PREFIX' + claims.NAME");
    *claim = captures.name;
    *prefix = captures.strings.count ? captures.strings.at[0] : NULL;
    return true;
}

/* Whether the rule has this form, alone or after a has() of the same claim. The form itself needs that claim. */
static bool is_claim_rule(const char *text, const char *form, struct captures *captures)
{
    return has_form(text, form, captures) || has_form(text, xformat("has( claims.@ ) && %s", form), captures);
}

bool cel_claim_rule(struct error *error, const struct node *expression, struct oidc *oidc)
{
    const char *text = expression->text;
    struct captures captures;

    if (is_claim_rule(text, "claims.@ == $", &captures) || is_claim_rule(text, "claims.@ in [ * ]", &captures))
        return oidc_require_any(error, oidc, expression, captures.name, &captures.strings, REPEAT_FAILS);
    if (is_claim_rule(text, "claims.@ == true", &captures) || is_claim_rule(text, "claims.@", &captures)) {
        if (!list_has(&oidc->true_claims, captures.name))
            list_add(&oidc->true_claims, captures.name);
        return true;
    }
    if (has_form(text, "claims.exp - claims.iat <= #", &captures)) {
        if (!oidc->max_lifetime || captures.number < oidc->max_lifetime)
            oidc->max_lifetime = captures.number;
        return true;
    }
    return refuse(error, "claimValidationRules", expression,
                  "claims.NAME == 'a', claims.NAME in ['a', 'b'], claims.NAME == true and claims.exp - "
                  "claims.iat <= SECONDS");
}

bool cel_user_rule(struct error *error, const struct node *expression)
{
    static const char *const forms[] = {"! user.username.startsWith( $ )",
                                        "user.groups.all( @ , ! @.startsWith( $ ) )"};
    struct captures captures;

    for (size_t i = 0; i < COUNT(forms); i++)
        if (has_form(expression->text, forms[i], &captures) && list_has(&captures.strings, "system:"))
            return true;
    return refuse(error, "userValidationRules", expression,
                  "!user.username.startsWith('system:') and user.groups.all(g, !g.startsWith('system:'))");
}
