/*
 * kube-apiserver's --oidc-* flags among other words. Whatever looks like one and cannot be read is an error,
 * since skipping it could drop a restriction.
 */
#include <jansson.h>
#include <string.h>

#include "cli/init/oidc.h"
#include "common/util/text.h"

#define FLAG_PREFIX "--oidc"

enum {
    MAX_DEPTH = 3 /* of command lines within words */
};

struct flags {
    struct oidc oidc;
    const char *client_id;
    const struct node *url_flag;
    const struct node *config_file; /* the word --authentication-config */
};

static bool read_ca_file(struct error *error, const char *key, const struct node *value, void *oidc)
{
    (void)error, (void)key;
    ((struct oidc *)oidc)->ca_file = *value->text ? value : NULL;
    return true;
}

static bool read_algorithms(struct error *error, const char *key, const struct node *value, void *oidc)
{
    (void)key;
    return oidc_allow_algorithms(error, oidc, value);
}

static bool read_claim(struct error *error, const char *key, const struct node *value, void *oidc)
{
    (void)key;
    return oidc_require_pair(error, oidc, value, REPEAT_REPLACES);
}

/* If a flag is repeated, the last one wins. But algorithms and claims add up, and a second issuer is an error. */
static const struct field fields[] = {
    {FLAG_PREFIX "-issuer-url", FIELD_URL, OIDC(url)},
    {FLAG_PREFIX "-client-id", FIELD_TEXT, .offset = offsetof(struct flags, client_id)},
    {FLAG_PREFIX "-username-claim", FIELD_TEXT, OIDC(username_claim)},
    {FLAG_PREFIX "-username-prefix", FIELD_TEXT, OIDC(username_prefix)},
    {FLAG_PREFIX "-groups-claim", FIELD_TEXT, OIDC(groups_claim)},
    {FLAG_PREFIX "-groups-prefix", FIELD_TEXT, OIDC(groups_prefix)},
    {FLAG_PREFIX "-ca-file", FIELD_CUSTOM, .read = read_ca_file},
    {FLAG_PREFIX "-signing-algs", FIELD_CUSTOM, .read = read_algorithms},
    {FLAG_PREFIX "-required-claim", FIELD_CUSTOM, .read = read_claim},
};

/* kube-apiserver reads "_" in a flag's name as "-". */
static const struct field *find_field(struct error *error, const struct node *word)
{
    char *name = (char *)text_slice(word->text, strcspn(word->text, "="));
    struct list known = {0};

    for (char *at = strchr(name, '_'); at; at = strchr(at, '_'))
        *at = '-';
    for (size_t i = 0; i < COUNT(fields); i++) {
        if (text_is(fields[i].key, name))
            return &fields[i];
        list_add(&known, fields[i].key);
    }
    tree_fail(error, word, "kube-apiserver has no such flag; %s", schema_suggest(name, &known, "it has"));
    return NULL;
}

/* Whether `text` starts with the letters of `flag`, in any case and with any "-" or "_". Returns the rest, or NULL. */
static const char *after_name(const char *text, const char *flag)
{
    for (; *flag; flag++) {
        if (*flag == '-')
            continue;
        text += strspn(text, "-_");
        if (*text != *flag && *text != *flag - 'a' + 'A')
            return NULL;
        text++;
    }
    return text;
}

bool flags_resembles(const char *name)
{
    return after_name(name, FLAG_PREFIX) != NULL;
}

const char *flags_named(const char *name)
{
    for (size_t i = 0; i < COUNT(fields); i++)
        if (text_is(after_name(name, fields[i].key), ""))
            return fields[i].key;
    return NULL;
}

bool flags_within(const char *text)
{
    if (strstr(text, FLAG_PREFIX))
        return true;
    for (text = strpbrk(text, "oO"); text; text = strpbrk(text + 1, "oO"))
        for (size_t i = 0; i < COUNT(fields); i++) {
            const char *rest = after_name(text, fields[i].key);

            if (rest && *rest == '=')
                return true;
        }
    return false;
}

static bool check_value(struct error *error, const char *flag, const struct word *value, const struct word *next)
{
    const struct node *node = &value->node;

    if (!json_string(node->text))
        return TREE_FAIL(error, node, "the value of %s is not UTF-8; save the file as UTF-8 text", flag);
    if (value->shell_symbol)
        return TREE_FAIL(error, node,
                         "the value of %s has a \"%c\" that may not be part of it; write the value itself, in single "
                         "quotes if this is shell text",
                         flag, value->shell_symbol);
    /* kube-apiserver takes nothing but flags. */
    if (strstr(node->text, FLAG_PREFIX) ||
        (next && next->node.line == node->line && *next->node.text != '-' && !next->shell_symbol))
        return TREE_FAIL(error, node, "cannot tell where the value of %s ends; put quotes around just the value", flag);
    return true;
}

/* Reads `--flag=value` or `--flag value` at `*index`, and moves `*index` to the flag's last word. */
static bool read_flag(struct error *error, const struct list *words, size_t *index, struct flags *flags)
{
    const struct word *word = words->at[*index];
    const struct field *field = find_field(error, &word->node);
    const char *equals = strchr(word->node.text, '=');
    struct word *value = xalloc(sizeof(*value));

    if (!field)
        return false;
    if (field->type == FIELD_URL) {
        if (flags->url_flag)
            return TREE_FAIL(error, &word->node,
                             "%s is also on line %u; keep only the command that starts kube-apiserver", field->key,
                             flags->url_flag->line);
        flags->url_flag = &word->node;
    }
    if (equals) {
        *value = *word;
        value->node.text = equals + 1;
    } else {
        ++*index;
        if (*index < words->count)
            *value = *(const struct word *)words->at[*index];
    }
    if (!value->node.text || (!equals && text_after(value->node.text, "--")))
        return TREE_FAIL(error, &word->node, "%s has no value; give one", field->key);

    const struct word *next = *index + 1 < words->count ? words->at[*index + 1] : NULL;
    if (!check_value(error, field->key, value, next))
        return false;

    void *out = (char *)flags + field->offset;
    if (*value->node.text || field->type == FIELD_CUSTOM)
        return schema_read_value(error, field, &value->node, out);
    *(const char **)out = NULL;
    return true;
}

/* As after a word processor has turned "--" into a dash. */
static bool has_wrong_dashes(const char *text)
{
    text += strcspn(text, LOWER UPPER DIGITS "/");
    for (size_t i = 0; i < COUNT(fields); i++)
        if (text_after(text, fields[i].key + strlen("--")))
            return true;
    return false;
}

static bool read_words(struct error *error, const struct list *words, unsigned depth, struct flags *flags);

/* A script for `sh -c`, or NAME="FLAGS". */
static bool read_inner(struct error *error, const struct node *word, unsigned depth, struct flags *flags)
{
    const char *rest = word->text + strspn(word->text, LOWER UPPER DIGITS "_=");
    struct node inner = *word;
    struct list words = {0};

    if (depth == MAX_DEPTH)
        return TREE_FAIL(error, word, "cannot read this as a flag; write it as " FLAG_PREFIX "-NAME=VALUE");
    if (rest > word->text && rest[-1] == '=')
        inner.text = rest;
    return shell_words_split(error, &inner, &words) && read_words(error, &words, depth + 1, flags);
}

static bool read_words(struct error *error, const struct list *words, unsigned depth, struct flags *flags)
{
    for (size_t i = 0; i < words->count; i++) {
        const struct node *word = words->at[i];
        bool ok = true;

        if (text_after(word->text, FLAG_PREFIX))
            ok = read_flag(error, words, &i, flags);
        else if (strstr(word->text, FLAG_PREFIX))
            ok = read_inner(error, word, depth, flags);
        else if (has_wrong_dashes(word->text))
            ok = TREE_FAIL(error, word, "this flag does not start with two hyphens; write " FLAG_PREFIX "-NAME=VALUE");
        else if (strstr(word->text, "--authentication-config"))
            flags->config_file = word;
        if (!ok)
            return false;
    }
    return shell_words_check_variables(error, words);
}

static bool refuse_missing(struct error *error, const struct node *place, const char *flag)
{
    return TREE_FAIL(
        error, place,
        "there is no %s, so kube-apiserver trusts no issuer; one command, list or map must hold all the flags", flag);
}

bool flags_read(struct error *error, const struct node *place, const struct list *words, struct list *out)
{
    struct flags *flags = xalloc(sizeof(*flags));

    if (!read_words(error, words, 0, flags))
        return false;
    if (!flags->oidc.url && flags->config_file)
        return TREE_FAIL(error, flags->config_file, ISSUERS_ELSEWHERE);
    if (!flags->oidc.url)
        return refuse_missing(error, place, FLAG_PREFIX "-issuer-url");
    if (!flags->client_id)
        return refuse_missing(error, place, FLAG_PREFIX "-client-id");
    oidc_apply_flag_defaults(&flags->oidc);
    list_add(&flags->oidc.audiences, flags->client_id);
    list_add(out, &flags->oidc);
    return true;
}
