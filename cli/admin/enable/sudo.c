/*
 * sudo's stacks and rules. sudo sees the group that a role gives to a session, so the rule names that group. sudo-rs
 * does not. There the rule names all accounts that tokens open, and the stack lets only a role through for them.
 */
#include <grp.h>
#include <pwd.h>
#include <shadow.h>

#include "cli/admin/enable/enable.h"
#include "common/util/text.h"
#include "host/accounts/account_status.h"

#define GROUP_NOTE "# enable --sudo "

static const char *const files_of_guides[] = {SUDOERS_D "/token-sudo", SUDOERS_D "/token-sudo-rs"};
static const char *const services[] = {"sudo", "sudo-i"};

struct sudo {
    const struct token_accounts *accounts;
    const char *group;
    bool is_rs, knows_noninteractive_auth;
    struct sudoers sudoers;
};

static const char *earlier_group(void)
{
    const struct list lines = file_read_lines(RULE_PATH);

    FOR_EACH (const char *line, &lines)
        if (text_after(line, GROUP_NOTE))
            return text_after(line, GROUP_NOTE);
    return NULL;
}

/* The first line is like "Sudo version 1.9.13p3" or "sudo-rs 0.2.5". */
static bool read_version(struct error *error, struct sudo *sudo)
{
    const char *program = "/usr/local/bin/sudo", *output;

    if (!tool_find(program))
        program = "sudo";
    if (!tool_capture(error, (const char *[]){program, "--version", NULL}, &output))
        return false;
    sudo->is_rs = strstr(output, "sudo-rs ") && !text_after(output, "Sudo version");

    const char *version = text_after(output, "Sudo version ");
    if (sudo->is_rs)
        version = text_after(strstr(output, "sudo-rs "), "sudo-rs ");
    if (!version)
        return FAIL(error, REASON_CONFIG, "%s is neither sudo nor sudo-rs", program);

    const char *first_with_setting = sudo->is_rs ? "0.2.9" : "1.9.10";
    sudo->knows_noninteractive_auth = strverscmp(version, first_with_setting) >= 0;
    return true;
}

static bool lists_sudo(const struct role *role)
{
    return role_lists_service(role, "sudo") || role_lists_service(role, "sudo-i");
}

static bool is_ours(const struct sudoers_rule *rule)
{
    return text_is(rule->file, RULE_PATH) || text_is(rule->file, files_of_guides[0]) ||
           text_is(rule->file, files_of_guides[1]);
}

static bool gives_root(const struct sudoers_rule *rule, const char *group)
{
    static const char *const forms[] = {"=ALL",       "=(ALL)ALL",          "=(ALL:ALL)ALL",
                                        "=(root)ALL", "=(ALL)NOPASSWD:ALL", "=(ALL:ALL)NOPASSWD:ALL"};
    const struct list words = text_split(rule->text, SPACES);
    const char *text = list_join(&words, "");

    for (size_t i = 0; i < COUNT(forms); i++)
        if (text_is(text, xformat("%%%sALL%s", group, forms[i])))
            return true;
    return false;
}

static bool takes_tokens(const struct config *config, const struct sudo *sudo, const char *account)
{
    return role_that_lists_account(config, account) || account_is_in_any(account, &sudo->accounts->groups);
}

static void check_group(struct plan *plan, const struct sudo *sudo)
{
    const struct list group = {.at = (const void *[]){sudo->group}, .count = 1};
    const struct list members = accounts_in_groups(&group, &(struct list){0});
    bool is_given = false, has_rule = false, has_members = false;

    FOR_EACH (const struct role *role, &plan->config->roles) {
        bool gives = list_has(&role->unix_groups, sudo->group);

        is_given |= gives;
        if (sudo->is_rs && lists_sudo(role) && !gives)
            plan_refuse(
                plan,
                "sudo-rs cannot see unixGroups, so the role \"%s\" would give root although it does not give %s; "
                "take sudo out of its services",
                role->name, sudo->group);
    }
    FOR_EACH (const struct sudoers_rule *rule, &sudo->sudoers.rules)
        has_rule |= gives_root(rule, sudo->group);
    FOR_EACH (const char *member, &members) /* The rule for sudo-rs does not name the group. */
        has_members |= !sudo->is_rs || takes_tokens(plan->config, sudo, member);
    accounts_check_name(plan, sudo->group);
    if (!is_given && !text_is(sudo->group, earlier_group()))
        plan_refuse(plan, "no role has %s in its unixGroups", sudo->group);
    else if (list_has(&sudo->accounts->groups, sudo->group) || (has_members && !has_rule))
        plan_refuse(plan, "the members of %s would get root without a role; choose a group that has none", sudo->group);
}

static bool rule_covers(const struct sudoers_rule *rule, const char *account)
{
    struct list groups = {0};

    FOR_EACH (const char *user, &rule->users)
        if (text_after(user, "%"))
            list_add(&groups, text_after(user, "%"));
    return sudoers_rule_names(rule, account) || list_has(&rule->users, "ALL") ||
           (groups.count && account_is_in_any(account, &groups));
}

/* An account that is not in shadow has its password in a directory. */
static bool has_password(const char *account)
{
    const struct spwd *entry = getspnam(account);

    if (!entry)
        return getpwnam(account) != NULL;
    return *entry->sp_pwdp != '!' && *entry->sp_pwdp != '*';
}

/* The stack stops these accounts' passwords, and our rule replaces a NOPASSWD that comes before it. */
static void check_nobody_loses_sudo(struct plan *plan, const struct sudo *sudo)
{
    const struct list names = accounts_in_groups(&sudo->accounts->groups, &sudo->accounts->shared);
    const char *rule_today = plan_read(plan, RULE_PATH);
    bool is_in_place = rule_today && strstr(rule_today, "%" SHARED_GROUP);

    FOR_EACH (const char *name, &names) {
        if (is_in_place && account_is_in_any(name, &sudo->accounts->guarded))
            continue;
        FOR_EACH (const struct sudoers_rule *rule, &sudo->sudoers.rules) {
            bool would_lose;

            if (strstr(rule->text, "NOPASSWD"))
                would_lose = !text_after(rule->file, SUDOERS_D "/");
            else
                would_lose = has_password(name);
            if (would_lose && !is_ours(rule) && rule_covers(rule, name))
                plan_refuse(
                    plan,
                    "under sudo-rs, %s would lose the sudo that %s gives it today, since tokens open that account",
                    name, rule->file);
        }
    }
}

static bool is_defaults_of_guides(const char *text)
{
    const struct list words = text_split(text, SPACES ",");

    FOR_EACH (const char *word, &words)
        if (!strstr(" Defaults:%sso-users %sso-shared noninteractive_auth timestamp_timeout=0 ", xformat(" %s ", word)))
            return false;
    return true;
}

static bool keeps_timestamp(const char *text)
{
    const struct list words = text_split(text, SPACES "\\\""), settings = text_split(list_join(&words, ""), ",");

    FOR_EACH (const char *setting, &settings)
        if (strstr(setting, "timestamp_timeout") && !text_ends(setting, "timestamp_timeout=0") &&
            !text_ends(setting, "!timestamp_timeout"))
            return true;
    return false;
}

/* Whether the line is like "Defaults:NAME,NAME SETTING", and names only accounts that exist and take no tokens. */
static bool is_for_others(const struct config *config, const struct sudo *sudo, const char *text)
{
    const char *users = text_after(text, "Defaults:");

    if (!users)
        return false;
    users = text_trim(users);

    size_t size = strcspn(users, SPACES);
    const struct list names = text_split(text_slice(users, size), ",");
    FOR_EACH (const char *name, &names)
        if (!getpwnam(name) || takes_tokens(config, sudo, name))
            return false;
    return size > 0 && users[size - 1] != ',' && *text_trim(users + size) != ',';
}

/* A setting for a command wins wherever it stands. */
static void check_later_timestamps(struct plan *plan, const struct sudo *sudo)
{
    for (size_t i = 0; i < sudo->sudoers.rules.count; i++) {
        const struct sudoers_rule *rule = sudo->sudoers.rules.at[i];
        bool always_wins = text_after(rule->text, "Defaults!");
        bool is_later = i >= sudo->sudoers.below_drop_ins ||
                        (text_after(rule->file, SUDOERS_D "/") && strcmp(rule->file, DEFAULTS_PATH) > 0);

        if (!always_wins && !is_later)
            continue;
        if (text_after(rule->text, "Defaults") && keeps_timestamp(rule->text) &&
            !is_for_others(plan->config, sudo, rule->text))
            plan_refuse(plan, "\"%s\" in %s wins over our setting, so a success would outlive the role; %s", rule->text,
                        rule->file, always_wins ? "remove it" : "move it up");
    }
}

/* A line that an administrator has added to the guides' file would be lost with it. */
static void check_files_of_guides(struct plan *plan, const struct sudo *sudo)
{
    FOR_EACH (const struct sudoers_rule *rule, &sudo->sudoers.rules) {
        if (is_ours(rule) && !text_is(rule->file, RULE_PATH) && !is_defaults_of_guides(rule->text) &&
            !text_is(rule->text, xformat("%%%s ALL=(ALL:ALL) ALL", sudo->group)) &&
            !text_is(rule->text, "%sso-users,%sso-shared ALL=(ALL:ALL) ALL"))
            plan_refuse(plan,
                        "enable replaces %s, which has another line than it would write; move \"%s\" to another file",
                        rule->file, rule->text);
    }
}

static void plan_sudoers(struct plan *plan, const char *purpose, const char *path, const char *text)
{
    struct error error;
    const char *unused;

    if (!plan_file(plan, purpose, path, text, 0440))
        return;
    if (!tool_capture(&error, (const char *[]){"visudo", "--check", "--file", plan_draft(text), NULL}, &unused))
        plan_refuse(plan, "visudo would not take %s: %s", path, error_message(&error));
}

/* A role for sudo alone may list an account that is in none of the groups. */
static const char *defaults_text(struct plan *plan, const struct sudo *sudo)
{
    struct list users = {0};

    list_add(&users, xformat("%%%s", list_join(&sudo->accounts->groups, ",%")));
    FOR_EACH (const struct role *role, &plan->config->roles) {
        if (!lists_sudo(role))
            continue;
        FOR_EACH (const char *account, &role->accounts) {
            accounts_check_name(plan, account);
            if (!list_has(&sudo->accounts->shared, account) && !list_has(&users, account))
                list_add(&users, account);
        }
    }

    const char *more = sudo->knows_noninteractive_auth ? ", noninteractive_auth" : "";
    return xformat(
        FILE_HEADER
        "# sudo must ask PAM each time, or a success would outlive the role.\nDefaults:%s timestamp_timeout=0%s\n",
        list_join(&users, ","), more);
}

static void plan_stacks(struct plan *plan, const struct sudo *sudo)
{
    struct stack_wishes wishes = {.arguments = "use_session", .earlier_group = earlier_group()};

    if (sudo->is_rs) {
        /* A role that is added later must give the group too. */
        wishes.arguments = xformat("use_session require_group=%s", sudo->group);
        wishes.without_password = list_join(&sudo->accounts->groups, ":");
    }

    for (size_t i = 0; i < COUNT(services); i++) {
        const struct stack_facts today = stack_examine(services[i]);

        wishes.keeps_passwords = !today.refuses_passwords;
        if (i == 0 || sudo->is_rs || today.exists)
            stack_plan_enable(plan, services[i], wishes);
    }
}

void sudo_plan_enable(struct plan *plan, const struct token_accounts *accounts, const char *group)
{
    struct sudo sudo = {.accounts = accounts, .group = group ? group : earlier_group()};
    struct error error;
    const char *unused;

    if (!sudo.group && stack_examine("sudo").has_module)
        plan_warn(plan, "sudo's rule and timestamp are not in enable's care; run enable with --sudo GROUP");
    if (!sudo.group)
        return;
    if (!read_version(&error, &sudo) || !tool_capture(&error, (const char *[]){"visudo", "--check", NULL}, &unused)) {
        plan_refuse(plan, "sudo cannot be checked: %s", error_message(&error));
        return;
    }
    sudo.sudoers = sudoers_read();
    if (!sudo.sudoers.includes_drop_ins)
        plan_refuse(plan, "sudoers does not read " SUDOERS_D "; make this its last line: @includedir " SUDOERS_D);
    check_group(plan, &sudo);
    check_files_of_guides(plan, &sudo);
    check_later_timestamps(plan, &sudo);
    if (sudo.is_rs)
        check_nobody_loses_sudo(plan, &sudo);

    /* The rule for sudo-rs is safe only while its stack is in place. */
    const char *holders = sudo.is_rs ? list_join(&accounts->groups, ",%") : sudo.group;
    plan_sudoers(plan, "sudo's timestamp", DEFAULTS_PATH, defaults_text(plan, &sudo));
    if (sudo.is_rs)
        plan_stacks(plan, &sudo);
    plan_sudoers(plan, "the rule", RULE_PATH,
                 xformat(FILE_HEADER GROUP_NOTE "%s\n%%%s ALL=(ALL:ALL) ALL\n", sudo.group, holders));
    for (size_t i = 0; i < COUNT(files_of_guides); i++)
        plan_file(plan, "the guides' rules", files_of_guides[i], NULL, 0440);
    if (!sudo.is_rs)
        plan_stacks(plan, &sudo);
    plan_note(plan, "sudo gives root to the roles that list it and give %s.", sudo.group);
}

void sudo_plan_disable(struct plan *plan)
{
    plan_file(plan, NULL, RULE_PATH, NULL, 0440);
    for (size_t i = 0; i < COUNT(services); i++)
        stack_plan_disable(plan, services[i]);
    plan_file(plan, NULL, DEFAULTS_PATH, NULL, 0440);
}
