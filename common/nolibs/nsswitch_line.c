/* One line of /etc/nsswitch.conf. */
#include "common/nolibs/nsswitch_line.h"

#include <string.h>

#define BLANKS " \t\r\v\f"

const char *nsswitch_line_find(const char *text, const char *database)
{
    const char *found = "";

    for (text += strspn(text, SPACES); *text; text += strspn(text, SPACES)) {
        const char *rest = text_after(text, database);

        if (rest && strspn(rest, BLANKS ":") > 0)
            found = rest;
        text += strcspn(text, "\n");
    }
    return found;
}

size_t nsswitch_line_next(const char **rest)
{
    *rest += strspn(*rest, BLANKS ":]");
    while (**rest == '[') {
        *rest += strcspn(*rest, "]" NSSWITCH_LINE_ENDS);
        *rest += strspn(*rest, BLANKS ":]");
    }
    return strcspn(*rest, BLANKS "[" NSSWITCH_LINE_ENDS);
}

bool nsswitch_line_ends_with(const char *text, const char *source)
{
    const char *rest = nsswitch_line_find(text, "passwd");
    bool is_last = false;

    for (size_t size; (size = nsswitch_line_next(&rest)); rest += size)
        is_last = size == strlen(source) && text_after(rest, source);
    return is_last;
}
