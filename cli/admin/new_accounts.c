/* What `refresh` and `check` do for ownAccount's `create`. */
#include <errno.h>
#include <unistd.h>

#include "cli/admin/check.h"
#include "common/util/text.h"
#include "host/accounts/nsswitch.h"
#include "host/accounts/template.h"
#include "host/accounts/tool.h"
#include "host/sessions/store.h"

#define NSCD_SOCKET "/var/run/nscd/socket"
#define NO_FIRST_LOGIN "no first login works, because "

/* A config that cannot be read now may still want it. */
static bool is_still_wanted(const struct account_template *template)
{
    if (file_is_absent(template->config))
        return false;

    const struct config *config = config_load(IGNORE_ERROR, template->config, NULL);
    return !config || template_source(config);
}

static bool write_template(struct error *error, const struct account_template *template)
{
    int directory = run_directory_open(error, RUN_DIRECTORY);

    if (directory < 0)
        return false;

    bool written = file_replace(directory, TEMPLATE_NAME, 0600, template_encode(template), false);
    if (!written)
        error_set(error, REASON_UNAVAILABLE, "cannot write " TEMPLATE_PATH ": %s", strerror(errno));
    close(directory);
    return written;
}

static bool remove_template(struct error *error)
{
    return unlink(TEMPLATE_PATH) == 0 || errno == ENOENT ||
           FAIL(error, REASON_UNAVAILABLE, "cannot remove " TEMPLATE_PATH ": %s", strerror(errno));
}

bool cli_refresh_new_accounts(struct error *error, const struct config *config)
{
    const struct source *source = template_source(config);
    struct account_template template;

    if (geteuid() != 0)
        return true;

    bool exists = template_read(&template);
    if (exists && !file_is_same(template.config, config->node->file) && is_still_wanted(&template)) {
        if (!source)
            return true;
        error_set(error, REASON_CONFIG, "only one config on a host may have create, and %s has it", template.config);
        return ADVISE(error, "remove create there, and run refresh again");
    }
    if (!source)
        return !exists || remove_template(error);
    if (!template_from_config(error, config, &template)) {
        error_prefix(error, "no account can be made");
        remove_template(IGNORE_ERROR);
        return false;
    }
    if (!write_template(error, &template))
        return false;
    cli_print(stdout, "%s: accounts are made at the first login", source->name);
    return true;
}

/* Without a line for it, nscd does not cache passwd. Without the file, its socket comes from another system. */
static bool nscd_answers_for_passwd(void)
{
    const struct list lines = file_read_lines("/etc/nscd.conf");
    bool is_enabled = false;

    for (size_t i = 0; i < lines.count; i++) {
        const struct list words = text_split(lines.at[i], SPACES);

        if (words.count >= 3 && text_is(words.at[0], "enable-cache") && text_is(words.at[1], "passwd"))
            is_enabled = text_after(words.at[2], "yes") != NULL;
    }
    return (is_enabled || lines.count == 0) && access(NSCD_SOCKET, F_OK) == 0;
}

static void check_nsswitch(const struct node *place, struct list *warnings)
{
    struct list sources = {0};
    struct error error;
    const char *holder;

    if (!nsswitch_sources(&error, "passwd", &sources) ||
        !nsswitch_find_account(&error, "pam-k8s-oidc-check", HIGHEST_NEW_UID, &holder))
        check_warn(warnings, place, NO_FIRST_LOGIN "%s", error_message(&error));
    if (!list_has(&sources, NSS_SERVICE)) {
        check_warn(warnings, place,
                   NO_FIRST_LOGIN "the passwd line of " NSSWITCH_PATH " lacks " NSS_SERVICE "; add it at the end");
        return;
    }
    if (!text_is(sources.at[sources.count - 1], NSS_SERVICE))
        check_warn(warnings, place,
                   NO_FIRST_LOGIN NSS_SERVICE " is not last on the passwd line of " NSSWITCH_PATH
                                              "; move it to the end");
    if (nsswitch_returns_early("passwd"))
        check_warn(warnings, place,
                   NO_FIRST_LOGIN "the passwd line of " NSSWITCH_PATH
                                  " has [NOTFOUND=return] or the like; remove that");
    if (!nsswitch_is_installed(NSS_SERVICE))
        check_warn(warnings, place,
                   NO_FIRST_LOGIN NSS_LIBRARY " cannot be loaded; put it in a library directory, and run ldconfig");
    if (nscd_answers_for_passwd())
        check_warn(warnings, place,
                   "nscd is running, and no first login works while it answers for passwd; set \"enable-cache passwd "
                   "no\" in /etc/nscd.conf, and restart nscd");
}

static bool is_written(const struct account_template *wanted)
{
    struct account_template found;

    if (!template_read(&found))
        return false;
    found.config = wanted->config; /* one file can have two paths */

    const struct bytes a = template_encode(&found), b = template_encode(wanted);
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

bool cli_new_accounts_are_announced(const struct config *config)
{
    struct account_template template;

    return template_from_config(IGNORE_ERROR, config, &template) && is_written(&template);
}

void check_new_accounts(const struct config *config, struct findings *found)
{
    struct list *warnings = &found->warnings;
    const struct source *source = template_source(config);
    struct account_template template;
    struct error error;

    if (!source)
        return;

    const struct node *place = tree_place(source->own_account->node, "create");
    check_nsswitch(place, warnings);
    if (!tool_find("useradd"))
        check_warn(warnings, place, NO_FIRST_LOGIN "useradd is missing; install it");
    if (!template_check_uid_map(&error, source->own_account))
        check_warn(&found->errors, place, NO_FIRST_LOGIN "%s", error_message(&error));
    else if (!template_from_config(&error, config, &template))
        check_warn(warnings, place, NO_FIRST_LOGIN "%s", error_message(&error));
    else if (geteuid() == 0 && !is_written(&template))
        check_warn(warnings, place,
                   "first logins need " TEMPLATE_PATH ", which is missing or out of date; run: pam-k8s-oidc refresh");
}
