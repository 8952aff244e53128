/* A variable that stands for whole flags of kube-apiserver could hold a restriction, so it is an error. */
#include <string.h>

#include "common/base/text.h"
#include "tools/cli/init/words.h"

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

        if (last->unsure && strchr(";|&", last->unsure) && text_ends(text, (char[]){last->unsure, '\0'}))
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

/* As the whole word, or in a flag's name. A lone "$" is a shell's prompt. */
static bool has_variable(const char *text)
{
    return strcspn(text, "$`") < strcspn(text, "=<>") && !text_is(text, "$");
}

bool words_check_variables(struct job *job, const struct list *words)
{
    for (size_t start = 0; start < words->count;) {
        const size_t end = command_end(words, start);

        for (size_t i = first_argument(words, start, end); i < end; i++)
            if (has_variable(text_at(words, i)) && (i == start || !takes_value(text_at(words, i - 1))))
                return TREE_FAIL(job, words->at[i],
                                 "\"%.80s\" is not expanded, and could hold --oidc-* flags; "
                                 "write what it stands for in its place",
                                 text_at(words, i));
        start = end;
    }
    return true;
}
