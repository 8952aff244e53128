/* The subcommands `enable` and `disable`. Each makes a plan, and then prints or applies the plan. */
#include "cli/admin/enable/enable.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/admin/check.h"
#include "host/accounts/owner.h"
#include "host/policy/policy.h"
#include "host/sessions/store.h"

static bool dry_run, no_passwords, force;
static const char *chosen_group;

static bool timer_is(const char *state)
{
    const char *unused;

    return tool_capture(IGNORE_ERROR, (const char *[]){"systemctl", state, TIMER_UNIT, NULL}, &unused);
}

static void plan_timer(struct plan *plan)
{
    if (!tool_has_systemd())
        plan_note(
            plan,
            "Left to do, since there is no systemd: run \"pam-k8s-oidc refresh\" at boot and every five minutes, and "
            "\"pam-k8s-oidc refresh --sessions-only\" every minute. Without that, no ban ends a session.");
    else if (!timer_is("is-enabled") || !timer_is("is-active"))
        PLAN_COMMAND(plan, "the timer that ends sessions", "systemctl", "enable", "--now", TIMER_UNIT);
    if (!file_is_same(plan->config->node->file, DEFAULT_CONFIG_PATH))
        plan_note(plan,
                  "Left to do: the timer refreshes only " DEFAULT_CONFIG_PATH ". Run refresh with this --config too.");
}

static bool some_role_lists(const struct config *config, const char *service)
{
    FOR_EACH (const struct role *role, &config->roles)
        if (role_lists_service(role, service))
            return true;
    return false;
}

struct plan enable_plan(const struct config *config, const char *sudo_group, bool turns_passwords_off)
{
    const struct token_accounts accounts = accounts_find(config);
    struct plan plan = {.config = config};

    /* sudo comes before sshd, so that nobody who gets in finds a sudo that remembers a success. */
    plan.service = WHOLE_HOST;
    accounts_plan(&plan, &accounts);
    plan_timer(&plan);
    plan.service = "sudo";
    sudo_plan_enable(&plan, &accounts, sudo_group);
    plan.service = "sshd";
    if (some_role_lists(config, "sshd") || stack_examine("sshd").is_enabled) {
        sshd_plan_enable(&plan, &accounts, turns_passwords_off);
        nsswitch_plan_enable(&plan);
    } else {
        plan_note(&plan, "No role lists sshd, so sshd stays as it is.");
    }
    if (plan.has_unknown_stack)
        plan_hold_back(&plan, &(struct list){.at = (const void *[]){SSHD_SETTINGS, RULE_PATH}, .count = 2});
    return plan;
}

static void print_notes(const struct plan *plan)
{
    FOR_EACH (const struct remark *warning, &plan->warnings)
        cli_print(stdout, "warning: %s", warning->text);
    FOR_EACH (const char *note, &plan->notes)
        cli_print(stdout, "%s", note);
}

static int carry_out(const struct plan *plan)
{
    struct error error;

    FOR_EACH (const struct remark *refusal, &plan->refusals)
        cli_print(stderr, "pam-k8s-oidc: %s", refusal->text);
    if (plan->refusals.count) {
        fputs("pam-k8s-oidc: nothing is changed\n", stderr);
        if (plan->changes.count)
            puts("To do it by hand, start from these lines:");
        plan_print(plan);
        return EXIT_NO;
    }
    if (plan->changes.count == 0)
        puts("Nothing to change.");
    if (dry_run) {
        plan_print(plan);
        print_notes(plan);
        return EXIT_YES;
    }
    /* A lost connection should not stop it half-way. */
    signal(SIGHUP, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    if (!plan_apply(&error, plan))
        return cli_fail(&error, EXIT_CANNOT_TELL);
    print_notes(plan);
    return EXIT_YES;
}

static bool begin(struct error *error)
{
    umask(S_IWGRP | S_IWOTH);
    if (geteuid() != 0)
        return FAIL(error, REASON_UNAVAILABLE, "only root can do this; use sudo");
    if (dry_run)
        return true;
    return plan_lock(error);
}

static int enable(char **arguments)
{
    struct findings found = {0};
    struct error error;

    (void)arguments;
    if (!begin(&error))
        return cli_fail(&error, EXIT_CANNOT_TELL);

    const struct config *config = cli_config(&error);
    if (!config) {
        error_prefix(&error, "nothing is changed");
        return cli_fail(&error, EXIT_NO);
    }
    check_inspect(config, &found);
    FOR_EACH (const char *message, &found.errors)
        cli_print(stderr, "pam-k8s-oidc: %s", message);
    if (found.errors.count)
        return cli_fail(&(struct error){.detail = "nothing is changed, because check fails"}, EXIT_NO);

    struct plan plan = enable_plan(config, chosen_group, no_passwords);
    if (plan.changes.count && !dry_run)
        plan_note(&plan, "Keep this shell open until a new login has worked.");
    return carry_out(&plan);
}

static bool is_in_session(const struct session *session)
{
    struct process process;

    if (!process_read_self(&process))
        return false;
    if (session->owns_audit_session && process.audit_session == session->audit_session)
        return true;
    while (!process_is(&process, session->application)) {
        const struct process child = process;

        if (!process_read_parent(&child, &process))
            return false;
    }
    return true;
}

static bool is_in_token_session(const struct list *sessions)
{
    FOR_EACH (const struct session *session, sessions)
        if (is_in_session(session))
            return true;
    return false;
}

static void print_found(const char *pattern, const char *what)
{
    const struct list paths = file_glob(pattern);

    FOR_EACH (const char *path, &paths)
        cli_print(stdout, "  %s: %s", path, what);
}

static void print_stacks_with_module(void)
{
    const struct list paths = file_glob(PAM_D "/*");

    FOR_EACH (const char *path, &paths) {
        const char *text = file_read_text(IGNORE_ERROR, file_open_any, path);

        if (text && (strstr(text, MODULE_NAME) || strstr(text, "\n@include token-")))
            cli_print(stdout, "  %s: it uses the module", path);
    }
}

static void print_what_stays(size_t sessions)
{
    puts("These stay:");
    puts("  /etc/passwd, /etc/shadow, /etc/group and /etc/gshadow: every account and group, with " SHARED_GROUP
         " and its members");
    puts("  the accounts' homes, crontabs and subordinate ids");
    print_found(OWNERS_DIRECTORY, "the accounts' owners");
    print_found("/etc/security/k8s_oidc*",
                "the config, or a credential. Revoke this host's credentials at their clusters");
    print_found("/var/cache/pam-k8s-oidc", "keys, and credentials of plugins");
    print_found("/var/lib/pam-k8s-oidc", "records of single-use tokens");
    print_stacks_with_module();
    print_found("/etc/sudoers.d/token-sudo*", "rules from the old guides");
    printf("  " TIMER_UNIT ", and the sessions that it judges: %zu now\n", sessions);
}

static int disable(char **arguments)
{
    struct list sessions = {0};
    struct plan plan = {0};
    struct error error;

    (void)arguments;
    if (!begin(&error))
        return cli_fail(&error, EXIT_CANNOT_TELL);
    session_read_live(IGNORE_ERROR, &(struct census){0}, &sessions);
    if (!force && is_in_token_session(&sessions))
        return cli_fail(&(struct error){.detail = "you are here by a token, which will open nothing afterwards",
                                        .fix = "make sure that a key or a password gives you root, and add --force"},
                        EXIT_NO);

    /* A host that was set up by hand keeps the NSS module in nsswitch.conf. */
    if (stack_examine("sshd").is_enabled)
        nsswitch_plan_disable(&plan);
    sshd_plan_disable(&plan);
    sudo_plan_disable(&plan);

    int status = carry_out(&plan);
    if (status == EXIT_YES)
        print_what_stays(sessions.count);
    if (plan.warnings.count)
        return cli_worse(status, EXIT_NO);
    return status;
}

static const struct cli_option enable_options[] = {
    {"sudo", "GROUP", "also set up sudo, and give root to the roles that give this group", .value = &chosen_group},
    {"no-passwords", NULL, "turn sshd's passwords off", .flag = &no_passwords},
    {"dry-run", NULL, "only print the changes, as a diff", .flag = &dry_run},
    {0},
};

const struct command enable_command = {
    .name = "enable",
    .usage = "[--sudo GROUP] [--no-passwords] [--dry-run] [--config FILE]",
    .summary = "Make this host take the tokens that the config allows.",
    .options = enable_options,
    .reads_config = true,
    .run = enable,
};

const struct command disable_command = {
    .name = "disable",
    .usage = "[--force]",
    .summary = "Put back what enable changed.",
    .options =
        (const struct cli_option[]){{"force", NULL, "do it although you are here by a token", .flag = &force}, {0}},
    .run = disable,
};
