/*
 * sshd's stack and settings. A long token needs keyboard-interactive, and that method takes passwords if the stack
 * does, whatever PasswordAuthentication says. So the order of the changes depends on whether passwords are on.
 */
#include <sys/stat.h>
#include <unistd.h>

#include "cli/admin/enable/enable.h"
#include "common/util/text.h"
#include "host/accounts/account_status.h"

#define PASSWORD "passwordauthentication"
#define PASSWORDS_OFF "PasswordAuthentication no\n"
#define NO_PASSWORDS_NOTE "# enable --no-passwords\n"
#define INTERACTIVE "kbdinteractiveauthentication"

static const struct list our_pattern = {.at = (const void *[]){KEYS_DIRECTORY "/%u"}, .count = 1};

struct sshd {
    struct list lines;
    const struct map *today;
    const struct map *without_us; /* the administrator's own settings */
    struct stack_facts stack;
    const char *ours; /* the text of SSHD_SETTINGS, for `enable`; or NULL */
};

static bool examine(struct error *error, struct sshd *out)
{
    if (!file_is_absent("/etc/debian_version"))
        mkdir("/run/sshd", 0755); /* sshd's unit makes this directory, and sshd -T fails without it. */
    *out = (struct sshd){.lines = sshd_read_lines(), .today = sshd_settings(error), .stack = stack_examine("sshd")};
    if (!out->today)
        return false;
    out->without_us = sshd_settings_with(error, "", "");
    return out->without_us != NULL;
}

static bool takes_passwords(const struct map *settings)
{
    return sshd_says_yes(settings, PASSWORD) || sshd_says_yes(settings, INTERACTIVE);
}

const char *sshd_token_limit(void)
{
    if (geteuid() != 0)
        return NULL;

    const struct map *settings = sshd_settings(IGNORE_ERROR);
    if (!settings)
        return NULL;
    if (!sshd_says_yes(settings, "usepam"))
        return "UsePAM is off";
    if (!sshd_says_yes(settings, INTERACTIVE))
        return "KbdInteractiveAuthentication is off";
    return NULL;
}

static const char *keyword_of(const struct sshd_line *line)
{
    return text_is(line->keyword, "challengeresponseauthentication") ? INTERACTIVE : line->keyword;
}

/* A line of a Match block that sets passwords or keyboard-interactive differently for some logins; or NULL. */
static const struct sshd_line *find_password_exception(const struct sshd *sshd)
{
    FOR_EACH (const struct sshd_line *line, &sshd->lines) {
        const char *keyword = keyword_of(line);

        if (line->match && (text_is(keyword, PASSWORD) || text_is(keyword, INTERACTIVE)) &&
            !text_is_any_case(list_join(&line->values, " "), map_get(sshd->without_us, keyword)))
            return line;
    }
    return NULL;
}

/* Whether the administrator's own settings refuse the passwords of some logins, or of all. */
static bool may_refuse_passwords(const struct sshd *sshd)
{
    return !takes_passwords(sshd->without_us) || find_password_exception(sshd);
}

static bool is_line_of_guides(const struct sshd_line *line)
{
    const char *value = list_join(&line->values, " ");

    if (line->match)
        return text_is(line->keyword, "authorizedkeysfile") && text_is(value, KEYS_DIRECTORY "/%u") &&
               line->match->values.count == 2 && text_is_any_case(line->match->values.at[0], "group");
    return (text_is(line->keyword, "usepam") || text_is(line->keyword, INTERACTIVE)) && text_is(value, "yes");
}

static bool comes_before_ours(const struct sshd_line *line, bool is_below_include)
{
    return !is_below_include || (text_after(line->file, SSHD_DROP_INS "/") && strcmp(line->file, SSHD_KEYS) < 0);
}

static void check_lines(struct plan *plan, const struct sshd *sshd)
{
    bool is_below_include = false;

    FOR_EACH (const struct sshd_line *line, &sshd->lines) {
        const char *value = list_join(&line->values, " ");

        is_below_include |= sshd_line_includes_ours(line);
        if (text_is(line->keyword, "authenticationmethods") && !text_is(value, "any"))
            plan_refuse(plan, "%s sets AuthenticationMethods, so a token might be too little or too much", line->file);
        if (text_is(line->keyword, "pamservicename") && !text_is(value, "sshd"))
            plan_refuse(plan, "%s sets PAMServiceName, and enable knows only the stack sshd", line->file);
        if (text_is(line->file, SSHD_OF_GUIDES) && !is_line_of_guides(line))
            plan_refuse(plan,
                        "enable replaces " SSHD_OF_GUIDES ", which has a line of your own; move %s to another file",
                        line->keyword);
        if (text_is(line->keyword, "authorizedkeysfile") && line->match && comes_before_ours(line, is_below_include))
            plan_refuse(plan, "a Match block in %s sets AuthorizedKeysFile before ours could; move it down",
                        line->file);
        if (strstr(" allowusers allowgroups denyusers denygroups ", xformat(" %s ", line->keyword)))
            plan_warn(plan, "\"%s %s\" in %s limits tokens too", line->keyword, value, line->file);
        if (line->match && text_is(keyword_of(line), INTERACTIVE) && text_is_any_case(value, "no"))
            plan_warn(plan, "\"Match %s\" in %s turns KbdInteractiveAuthentication off, which most tokens need",
                      list_join(&line->match->values, " "), line->file);
    }
    if (!is_below_include)
        plan_refuse(plan, SSHD_CONFIG " does not read " SSHD_DROP_INS
                                      "; make this its first line: Include " SSHD_DROP_INS "/*.conf");
    if (!sshd_says_yes(sshd->today, "usepam"))
        plan_refuse(plan, "UsePAM is off, and turning it on would change every login");
}

/* Every place where sshd would look for some account's keys without our block. */
static struct list key_patterns(const struct sshd *sshd)
{
    const char *global = map_get(sshd->without_us, "authorizedkeysfile");
    struct list patterns = text_split(global ? global : "", " ");

    FOR_EACH (const struct sshd_line *line, &sshd->lines)
        if (line->match && !sshd_file_is_ours(line->file) && text_is(line->keyword, "authorizedkeysfile"))
            list_extend(&patterns, &line->values);
    return patterns;
}

static void check_keys(struct plan *plan, const struct sshd *sshd, const struct token_accounts *accounts)
{
    const struct list patterns = key_patterns(sshd);
    struct list new_groups = {0};

    FOR_EACH (const char *group, &accounts->groups)
        if (!list_has(&accounts->guarded, group))
            list_add(&new_groups, group);

    const struct list names = accounts_in_groups(&new_groups, &accounts->shared);
    FOR_EACH (const char *name, &names) {
        const struct list files =
            keys_that_would_stop(&(struct list){.at = (const void *[]){name}, .count = 1}, &patterns, &our_pattern);

        if (files.count && !account_is_in_any(name, &accounts->guarded))
            plan_refuse(plan,
                        "the keys in %s would stop working, since tokens open that account. Copy those that you trust "
                        "to " KEYS_DIRECTORY "/%s, with the owner root and the mode 0644, and delete the others",
                        list_join(&files, " and "), name);
    }
}

static const char *find_active_unit(void)
{
    static const char *const units[] = {"ssh.service", "sshd.service"};
    const char *unused;

    for (size_t i = 0; tool_has_systemd() && i < COUNT(units); i++)
        if (tool_capture(IGNORE_ERROR, (const char *[]){"systemctl", "is-active", units[i], NULL}, &unused))
            return units[i];
    return NULL;
}

/* Returns false if an administrator must reload sshd. */
static bool plan_reload(struct plan *plan, const struct sshd *sshd)
{
    const char *unit = find_active_unit(), *pid_file = map_get(sshd->today, "pidfile");
    struct change reload = {.kind = CHANGE_RELOAD, .purpose = "a reload"};

    if (unit)
        reload.command = XCOPY((const char *[]){"systemctl", "reload", unit, NULL});
    plan_add(plan, reload);
    if (unit)
        return true;
    /* An sshd that systemd starts for each connection has no pid file, and needs no reload. */
    return tool_has_systemd() && pid_file && file_is_absent(pid_file);
}

static void plan_settings(struct plan *plan, const struct sshd *sshd, const char *settings, const char *keys)
{
    bool has_changed = plan_file(plan, "keys that a token's holder adds", SSHD_KEYS, keys, 0644);

    has_changed |= plan_file(plan, "its settings", SSHD_SETTINGS, settings, 0644);
    has_changed |= plan_file(plan, "the guides' settings", SSHD_OF_GUIDES, NULL, 0644);
    if (!has_changed && !plan_owes_reload(map_get(sshd->today, "pidfile")))
        return;
    if (!plan_reload(plan, sshd))
        plan_note(plan, "Left to do: reload sshd, as by \"service ssh reload\".");
}

static void check_draft(struct plan *plan, const char *settings, const char *keys)
{
    struct error error;
    const struct map *draft = sshd_settings_with(&error, settings, keys);

    if (!draft)
        plan_refuse(plan, "sshd would not take the new settings: %s", error_message(&error));
    else if (!sshd_says_yes(draft, INTERACTIVE) && plan->refusals.count == 0)
        plan_refuse(plan, "KbdInteractiveAuthentication is turned off before sshd reads " SSHD_SETTINGS
                          "; move that line down");
}

static bool we_wrote(const struct sshd *sshd, const char *line)
{
    return sshd->ours && strstr(sshd->ours, line);
}

static bool passwords_are_off(const struct sshd *sshd)
{
    return sshd->stack.refuses_passwords || we_wrote(sshd, PASSWORDS_OFF);
}

/* Whether an administrator has turned passwords off by --no-passwords or by the stack, and not by sshd's settings. */
static bool stack_must_refuse(const struct sshd *sshd)
{
    if (we_wrote(sshd, PASSWORDS_OFF))
        return we_wrote(sshd, NO_PASSWORDS_NOTE);
    if (!sshd->stack.refuses_passwords)
        return false;
    return takes_passwords(sshd->without_us) || find_password_exception(sshd);
}

/* On a host of the old guides, the stack and the settings may disagree. */
static void check_passwords_are_clear(struct plan *plan, const struct sshd *sshd, bool turns_passwords_off)
{
    if (sshd->stack.is_enabled)
        return;
    /* `disable` would turn passwords on. */
    if (sshd->stack.refuses_passwords && !sshd_says_yes(sshd->without_us, PASSWORD) &&
        sshd_says_yes(sshd->without_us, INTERACTIVE))
        plan_refuse(plan, "only the stack keeps passwords off; remove your own \"KbdInteractiveAuthentication yes\"");
    if (!sshd->stack.refuses_passwords && takes_passwords(sshd->today) && !takes_passwords(sshd->without_us) &&
        !turns_passwords_off && !file_is_absent(SSHD_OF_GUIDES))
        plan_refuse(plan, "passwords work today through " SSHD_OF_GUIDES ", although PasswordAuthentication is off. "
                          "Turn that on, or add --no-passwords");
}

/* Returns whether the stack will take passwords. */
static bool decide_on_passwords(struct plan *plan, const struct sshd *sshd, bool turns_passwords_off)
{
    const struct sshd_line *exception = find_password_exception(sshd);

    check_passwords_are_clear(plan, sshd, turns_passwords_off);
    if (turns_passwords_off)
        return false;
    if (exception) {
        plan_refuse(
            plan,
            "\"Match %s\" in %s differs on passwords, and one stack serves all logins. --no-passwords turns them "
            "off for everyone, and so do the lines below",
            list_join(&exception->match->values, " "), exception->file);
        return false;
    }
    /* Once passwords are off, KbdInteractiveAuthentication is on for tokens, and says nothing about passwords. */
    if (passwords_are_off(sshd))
        return sshd_says_yes(sshd->without_us, PASSWORD);
    return takes_passwords(sshd->without_us);
}

static const char *settings_text(bool keeps_passwords, bool turns_passwords_off)
{
    const char *passwords = keeps_passwords ? "" : PASSWORDS_OFF;
    const char *note = turns_passwords_off ? NO_PASSWORDS_NOTE : "";

    return xformat(FILE_HEADER "# A token of over 1,023 bytes comes in parts, which only this method asks for.\n"
                               "UsePAM yes\nKbdInteractiveAuthentication yes\n%s%s",
                   passwords, note);
}

void sshd_plan_enable(struct plan *plan, const struct token_accounts *accounts, bool turns_passwords_off)
{
    struct error error;
    struct sshd sshd;

    if (!examine(&error, &sshd)) {
        plan_refuse(plan, "sshd's settings cannot be checked: %s", error_message(&error));
        return;
    }

    sshd.ours = plan_read(plan, SSHD_SETTINGS);
    turns_passwords_off |= stack_must_refuse(&sshd);

    const struct stack_wishes wishes = {
        .keeps_passwords = decide_on_passwords(plan, &sshd, turns_passwords_off),
        .arguments = xformat("require_group=%s", list_join(&accounts->groups, ",")),
    };
    const char *keys = keys_block(&accounts->groups);
    const char *settings = settings_text(wishes.keeps_passwords, turns_passwords_off);
    check_lines(plan, &sshd);
    if (list_has(&accounts->shared, "root") && !sshd_says_yes(sshd.today, "permitrootlogin"))
        plan_warn(plan, "a role lists root, but PermitRootLogin lets no token open it");
    check_keys(plan, &sshd, accounts);
    check_draft(plan, settings, keys);

    /*
     * The stack usually comes last, so that no token gets in before its account's keys are guarded. It comes first:
     * - if the new settings would open passwords through the old stack;
     * - if this run turns passwords on. Otherwise a kill could leave a stack that alone refuses passwords, and the next
     *   run would take that for the administrator's choice.
     */
    bool settings_would_open_passwords = !sshd.stack.refuses_passwords && may_refuse_passwords(&sshd);
    bool turns_passwords_on = wishes.keeps_passwords && passwords_are_off(&sshd);
    bool stack_comes_first = settings_would_open_passwords || turns_passwords_on;
    if (stack_comes_first)
        stack_plan_enable(plan, "sshd", wishes);
    plan_settings(plan, &sshd, settings, keys);
    if (!stack_comes_first)
        stack_plan_enable(plan, "sshd", wishes);
    if (turns_passwords_on)
        plan_note(plan, "This turns passwords on, as PasswordAuthentication says.");
    else if (wishes.keeps_passwords)
        plan_note(plan, "sshd takes keys and tokens, and passwords as before.");
    else
        plan_note(plan, "sshd takes keys and tokens, and no passwords.");
}

static void note_files(struct plan *plan, const struct list *files, const char *cause)
{
    if (files->count)
        plan_note(plan, SSHD_KEYS " stays, because %s, and run disable again:", cause);
    FOR_EACH (const char *file, files)
        plan_note(plan, "  %s", file);
}

static bool block_must_stay(struct plan *plan, const struct sshd *sshd)
{
    const struct list groups = keys_guarded_groups(), patterns = key_patterns(sshd);
    const struct list names = accounts_in_groups(&groups, &(struct list){0});
    const struct list waking = keys_that_would_stop(&names, &patterns, &our_pattern);
    const struct list stopping = keys_that_would_stop(&names, &our_pattern, &patterns);

    note_files(plan, &waking, "these keys would start to work. A token's holder may have added them. Remove them");
    note_files(plan, &stopping, "these keys would stop working. Copy them to the accounts' ~/.ssh");
    return waking.count || stopping.count;
}

void sshd_plan_disable(struct plan *plan)
{
    struct error error;
    struct sshd sshd;

    if (file_is_absent(SSHD_SETTINGS) && file_is_absent(SSHD_KEYS) && !stack_examine("sshd").is_enabled)
        return;
    if (!tool_find("sshd")) {
        plan_file(plan, NULL, SSHD_SETTINGS, NULL, 0644);
        stack_plan_disable(plan, "sshd");
        return;
    }
    if (!examine(&error, &sshd)) {
        plan_warn(plan,
                  "sshd is not put back%s, since its settings cannot be read. Mend them, and run disable again: %s",
                  sshd.stack.refuses_passwords ? " and takes no passwords" : "", error_message(&error));
        return;
    }

    /* Until its reload, sshd offers keyboard-interactive. The old stack would then take passwords that must be off. */
    bool stack_comes_last = sshd.stack.refuses_passwords && may_refuse_passwords(&sshd);
    if (!stack_comes_last)
        stack_plan_disable(plan, "sshd");

    bool removes_settings = plan_file(plan, NULL, SSHD_SETTINGS, NULL, 0644);
    bool removes_keys = false;
    if (!file_is_absent(SSHD_KEYS) && !block_must_stay(plan, &sshd))
        removes_keys = plan_file(plan, NULL, SSHD_KEYS, NULL, 0644);

    const char *pid_file = map_get(sshd.today, "pidfile");
    bool hides_reloads = text_is(pid_file, "none");
    bool owes_reload = hides_reloads ? !file_is_absent(RELOAD_PATH) : plan_owes_reload(pid_file);
    bool is_reloaded = true;
    if (removes_settings || removes_keys || owes_reload)
        is_reloaded = plan_reload(plan, &sshd);
    if (!is_reloaded)
        plan_note(plan, "Left to do: reload sshd, as by \"service ssh reload\".");
    if (!is_reloaded && stack_comes_last)
        plan_note(plan, "Then %srun disable again, for sshd's stack. Before that, it would take passwords.",
                  hides_reloads ? "remove " RELOAD_PATH " and " : "");
    if (stack_comes_last && is_reloaded)
        stack_plan_disable(plan, "sshd");
    if (sshd.stack.refuses_passwords && takes_passwords(sshd.without_us))
        plan_note(plan, "sshd takes passwords again, as " SSHD_CONFIG " says.");
}
