/* What the subcommands for a host share: accounts, ban, check, explain, refresh and sessions. */
#include "cli/admin/admin.h"

#include <pwd.h>

#include "common/nolibs/log_line.h"
#include "common/util/text.h"

const struct config *cli_config(struct error *error)
{
    return config_load(error, cli_config_path(), NULL);
}

const char *cli_missing_account(const char *service, const char *account)
{
    static const void *services[] = {"sshd", "sudo", "sudo-i", "su", "su-l", "*"};

    if (!list_has(&(struct list){.at = services, .count = COUNT(services), .capacity = 0}, service) ||
        getpwnam(account))
        return NULL;
    return xformat("the account \"%s\" does not exist in passwd, so %s will refuse it; create it", account,
                   text_is(service, "*") ? "sshd, sudo and su" : service);
}

int cli_worse(int status, int other)
{
    return status > other ? status : other;
}

void cli_print_table(const struct list *cells, size_t columns)
{
    size_t *widths = xalloc(columns * sizeof(*widths));
    struct list escaped = {0};

    for (size_t i = 0; i < cells->count; i++) {
        list_add(&escaped, text_escape(cells->at[i], "", LOG_LONG));
        if (strlen(escaped.at[i]) > widths[i % columns])
            widths[i % columns] = strlen(escaped.at[i]);
    }
    for (size_t i = 0; i < escaped.count; i++) {
        if (i % columns == columns - 1)
            puts(escaped.at[i]);
        else
            printf("%-*s  ", (int)widths[i % columns], (const char *)escaped.at[i]);
    }
}
