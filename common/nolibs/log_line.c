/* A line of `key=value` pairs for syslog. */
#include "common/nolibs/log_line.h"

#include <stdio.h>
#include <string.h>

/* `=` is escaped too, so that a value cannot fool a plain grep for "result=allowed". */
void log_line_add(struct log_line *line, const char *key, const char *value, size_t limit)
{
    char escaped[ESCAPED_SIZE(LOG_LONG)];
    size_t used = strlen(line->text);

    if (!value)
        return;
    text_escape_into(escaped, value, "\"\\=", limit);

    const char *quote = text_only(escaped, LOWER UPPER DIGITS "-_.,:/@#+") ? "" : "\"";
    snprintf(line->text + used, sizeof(line->text) - used, "%s%s=%s%s%s", used ? " " : "", key, quote, escaped, quote);
}

/* Messages put names in double quotes. Those become single quotes, which need no escape and so stay readable. */
void log_line_add_detail(struct log_line *line, const char *detail)
{
    char copy[LOG_LONG + 2] = "";

    if (!detail)
        return;
    for (size_t i = 0; detail[i] && i <= LOG_LONG; i++)
        copy[i] = (char)(detail[i] == '"' ? '\'' : detail[i]);
    log_line_add(line, "detail", copy, LOG_LONG);
}
