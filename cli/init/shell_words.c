/* Makes a command line into words, from shell text or from a YAML list. Nothing is expanded or run. */
#include <string.h>

#include "cli/init/oidc.h"
#include "common/util/text.h"
#include "common/util/yaml_schema.h"

struct scanner {
    struct error *error;
    const char *at;
    unsigned line;
};

static char take(struct scanner *scanner)
{
    if (scanner->at[0] == '\n' || (scanner->at[0] == '\r' && scanner->at[1] != '\n'))
        scanner->line++;
    return *scanner->at++;
}

/* Skips a backslash that ends its line. Editors leave blanks after one. */
static bool skip_continuation(struct scanner *scanner)
{
    if (*scanner->at != '\\')
        return false;

    const char *end = scanner->at + 1 + strspn(scanner->at + 1, " \t");
    if (*end && *end != '\r' && *end != '\n')
        return false;
    scanner->at = end;
    if (text_after(end, "\r\n"))
        scanner->at++;
    if (*scanner->at)
        take(scanner);
    return true;
}

/* Returns whether a line ended. As in systemd, ";" starts a comment too. A comment line does not end a command. */
static bool skip_between_words(struct scanner *scanner, bool at_start)
{
    const unsigned first = scanner->line;
    bool ended = false, in_comment = false;

    while (*scanner->at) {
        const unsigned line = scanner->line;
        const bool own_line = at_start || line != first;

        if (*scanner->at == '#' || (*scanner->at == ';' && own_line)) {
            scanner->at += strcspn(scanner->at, "\r\n");
            in_comment = own_line;
        } else if (strchr(SPACES, *scanner->at)) {
            take(scanner);
            if (scanner->line == line)
                continue;
            if (!in_comment)
                ended = true;
            in_comment = false;
        } else if (!skip_continuation(scanner)) {
            break;
        }
    }
    return ended;
}

/* Writes the word's text to `out`, which is large enough. */
static bool scan_word(struct scanner *scanner, struct word *word, char *out)
{
    char quote = 0, last = 0;
    size_t nesting = 0; /* of $(...) */

    while (*scanner->at && (quote || nesting || !strchr(SPACES, *scanner->at))) {
        if (quote != '\'' && skip_continuation(scanner)) {
            /* A flag at the start of a line is a new word, even with no space before the backslash. */
            if (!quote && text_after(scanner->at, "--"))
                break;
            continue;
        }

        char c = take(scanner);
        if (c == quote) {
            quote = 0;
            if (*scanner->at == ',') /* as in lines cut from a JSON list */
                word->shell_symbol = ',';
        } else if (!quote && (c == '\'' || c == '"')) {
            quote = c;
        } else if (c == '\\' && (!quote || (quote == '"' && strchr("\"\\$`", *scanner->at)))) {
            *out++ = take(scanner);
        } else {
            const char *symbols = quote ? "$`" : "$`|&;<>()";

            if (quote != '\'' && strchr(symbols, c))
                word->shell_symbol = c;
            if (!quote && c == '(' && (nesting || last == '$'))
                nesting++;
            if (!quote && c == ')' && nesting)
                nesting--;
            *out++ = c;
        }
        last = c;
    }
    if (quote)
        return TREE_FAIL(scanner->error, &word->node, "a quote (%c) is never closed; close it", quote);
    if (nesting)
        return TREE_FAIL(scanner->error, &word->node, "a \"$(\" is never closed; close it");
    return true;
}

bool shell_words_split(struct error *error, const struct node *source, struct list *out)
{
    struct scanner scanner = {.error = error, .at = source->text, .line = source->line};
    char *text = xalloc(strlen(source->text) + 1);

    skip_between_words(&scanner, true);
    while (*scanner.at) {
        struct word *word = xalloc(sizeof(*word));

        word->node = (struct node){.kind = NODE_TEXT, .file = source->file, .line = scanner.line, .text = text};
        if (!scan_word(&scanner, word, text))
            return false;
        list_add(out, word);
        text += strlen(text) + 1;
        word->ends_line = skip_between_words(&scanner, false);
    }
    return true;
}

bool shell_words_of_list(struct error *error, const struct node *list, struct list *out)
{
    if (!list)
        return true;
    if (!schema_expect(error, "a command", list, NODE_LIST))
        return false;
    for (const struct node_entry *entry = list->first; entry; entry = entry->next) {
        struct word *word = xalloc(sizeof(*word));

        if (!entry->value->text)
            return TREE_FAIL(error, entry->value, "an argument must be text; put quotes around one that ends in \":\"");
        word->node = *entry->value;
        if (strstr(entry->value->text, "$(")) /* The kubelet expands $(NAME). */
            word->shell_symbol = '$';
        list_add(out, word);
    }
    return true;
}

static const char *text_at(const struct list *words, size_t index)
{
    return ((const struct word *)words->at[index])->node.text;
}

/* One past the last word of the command. A bare list of flags needs no backslashes. */
static size_t command_end(const struct list *words, size_t start)
{
    size_t end = start + 1;

    for (; end < words->count; end++) {
        const struct word *last = words->at[end - 1];
        const char *text = last->node.text, next = *text_at(words, end);

        if (last->shell_symbol && strchr(";|&", last->shell_symbol) &&
            text_ends(text, (char[]){last->shell_symbol, '\0'}))
            break;
        if (last->ends_line && (*text_at(words, start) != '-' || (next != '-' && next != '$')))
            break;
    }
    return end;
}

/* Where the server's arguments begin, which is `end` if this is another command. */
static size_t first_argument(const struct list *words, size_t start, size_t end)
{
    for (size_t i = start; i < end; i++) {
        if (text_after(text_at(words, i), "--oidc"))
            return start;
        if (text_ends(text_at(words, i), "kube-apiserver"))
            return i + 1;
    }
    return end;
}

/* Whether the next word is surely a value or a redirection's file. After a switch it would be a flag. */
static bool takes_value(const char *text)
{
    static const char *const endings[] = {"address", "audiences", "certificate", "config",  "dir",  "file",
                                          "gates",   "issuer",    "key",         "mode",    "name", "path",
                                          "plugins", "port",      "range",       "servers", "-v"};

    if (text_ends(text, ">") || text_ends(text, "<"))
        return true;
    if (*text != '-' || strchr(text, '='))
        return false;
    for (size_t i = 0; i < COUNT(endings); i++)
        if (text_ends(text, endings[i]))
            return true;
    return text_after(text, "--oidc") != NULL;
}

/* Whether a variable is the whole word, or part of a flag's name. A lone "$" is a shell's prompt. */
static bool has_variable(const char *text)
{
    return strcspn(text, "$`") < strcspn(text, "=<>") && !text_is(text, "$");
}

bool shell_words_check_variables(struct error *error, const struct list *words)
{
    for (size_t start = 0; start < words->count;) {
        const size_t end = command_end(words, start);

        for (size_t i = first_argument(words, start, end); i < end; i++)
            if (has_variable(text_at(words, i)) && (i == start || !takes_value(text_at(words, i - 1))))
                return TREE_FAIL(
                    error, words->at[i],
                    "a variable is not expanded, and could hold --oidc-* flags; replace the variable with its value");
        start = end;
    }
    return true;
}
