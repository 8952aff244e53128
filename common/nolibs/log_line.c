/* A line of `key=value` pairs for syslog. */
#include "common/nolibs/log_line.h"

#include <stdio.h>
#include <string.h>

/* With `=` escaped too, not even a plain grep for "result=allowed" can be fooled by a value. */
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

/* Messages quote names. Single quotes need no escape, and so stay readable. */
void log_line_add_detail(struct log_line *line, const char *detail)
{
    char copy[LOG_LONG + 2] = "";

    for (size_t i = 0; detail && detail[i] && i <= LOG_LONG; i++)
        copy[i] = (char)(detail[i] == '"' ? '\'' : detail[i]);
    log_line_add(line, "detail", detail ? copy : NULL, LOG_LONG);
}
