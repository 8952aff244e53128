#include "cli/tokens/browser.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/util/text.h"

#ifdef __APPLE__
#define DESKTOP_OPENER "open"
#else
#define DESKTOP_OPENER "xdg-open"
#endif

/* The shell gets the link in a variable, so it never reads it as code. */
#define LINK_VARIABLE "PAM_K8S_OIDC_LINK"
#define LINK "\"$" LINK_VARIABLE "\""

/* An entry is a program's path, which may have spaces, or a command, which may have %s for the link. */
static const char *shell_command(const char *entry)
{
    static const char *const marks[] = {"'%s'", "\"%s\"", "%s"};

    if (*entry == '/' && !strchr(entry, '\'') && access(entry, X_OK) == 0)
        return xformat("'%s' " LINK, entry);
    for (size_t i = 0; i < COUNT(marks); i++) {
        const char *mark = strstr(entry, marks[i]);

        if (mark)
            return xformat("%s" LINK "%s", text_slice(entry, (size_t)(mark - entry)), mark + strlen(marks[i]));
    }
    return xformat("%s " LINK, entry);
}

void browser_open(const char *link)
{
    const char *chosen = getenv("BROWSER");
    struct list commands = text_split(chosen && *chosen ? chosen : DESKTOP_OPENER, ":");

    for (size_t i = 0; i < commands.count; i++)
        commands.at[i] = shell_command(commands.at[i]);
    if (fork() != 0)
        return;

    /* A browser may stay for days. It must not hold our terminal or pipes, or end with our Ctrl-C. */
    int null = open("/dev/null", O_RDWR);
    setsid();
    for (int fd = 0; null >= 0 && fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    setenv(LINK_VARIABLE, link, 1);
    execl("/bin/sh", "sh", "-c", list_join(&commands, " || "), (char *)NULL);
    _exit(127);
}
