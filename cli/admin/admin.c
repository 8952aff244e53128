/* Small things that several subcommands for a host need: the config, exit statuses, tables and one warning. */
#include "cli/admin/admin.h"

#include <pwd.h>

#include "common/nolibs/log_line.h"
#include "common/util/text.h"

const struct config *cli_config(struct error *error)
{
    return config_load(error, cli_config_path(), NULL);
}

const struct config *cli_config_for(struct error *error, bool no_host)
{
    if (no_host)
        return config_load_no_host(error, cli_config_path());
    return cli_config(error);
}

const char *cli_missing_account(const char *service, const char *account)
{
    static const void *services[] = {"sshd", "sudo", "sudo-i", "su", "su-l", "*"};
    const struct list need_passwd = {.at = services, .count = COUNT(services)};

    if (!list_has(&need_passwd, service) || getpwnam(account))
        return NULL;
    if (text_is(service, "*"))
        service = "sshd, sudo and su";
    return xformat("the account \"%s\" does not exist in passwd, so %s will refuse it; create it", account, service);
}

const char *cli_plural(size_t count)
{
    return count == 1 ? "" : "s";
}

int cli_worse(int status, int other)
{
    return status > other ? status : other;
}

const char *cli_cell(const char *text)
{
    return text ? text : "-";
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
