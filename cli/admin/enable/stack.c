/* Reads a service's PAM stack, in Debian's layout or authselect's, and adds or removes the module's lines. */
#include <unistd.h>

#include "cli/admin/enable/enable.h"
#include "common/nolibs/bounds.h"
#include "common/util/text.h"

#define MARK "# pam-k8s-oidc enable"

/* doc/module.md explains these. With TOKENS_ONLY, a missing module refuses passwords too. Keys still work. */
#define TOKENS_ONLY "[success=done ignore=ignore default=die]"
#define TOKENS_OR_PASSWORDS "[success=done cred_insufficient=ignore ignore=ignore module_unknown=ignore default=die]"
#define RECORD "[success=ok ignore=ignore module_unknown=ignore default=die]"

enum {
    MAX_INCLUDE_DEPTH = 16
};

struct line {
    const char *file;
    const char *raw;              /* as in the file, with its continuation lines and its newline */
    const char *type, *control;   /* "" for a comment. Both are "@include" for Debian's own word. */
    const char *module, *include; /* each may be NULL; `module` is without its directory */
    struct list arguments;
};

static const struct line *parse_line(const char *file, const char *raw)
{
    const struct list pieces = text_split(text_slice(raw, strcspn(raw, "#")), "\\\n");
    const char *text = text_trim(list_join(&pieces, " "));
    struct line *line = XCOPY((struct line){.file = file, .raw = raw});

    const char *type = text + strspn(text, "-");
    line->type = text_lowercase(text_slice(type, strcspn(type, SPACES)));
    line->control = line->type;
    text = text_trim(text + strcspn(text, SPACES));
    if (!text_is(line->type, "@include")) {
        const char *ends = *text == '[' ? "]" : SPACES;

        line->control = text_lowercase(text_slice(text, strcspn(text, ends)));
        text += strlen(line->control);
        text += strspn(text, "]");
    }

    const struct list words = text_split(text, SPACES);
    if (words.count == 0)
        return line;

    const char *slash = strrchr(words.at[0], '/');
    if (text_ends(line->control, "include") || text_is(line->control, "substack"))
        line->include = words.at[0];
    else if (slash)
        line->module = slash + 1;
    else
        line->module = words.at[0];
    line->arguments = (struct list){.at = words.at + 1, .count = words.count - 1};
    return line;
}

/* A backslash continues a line, unless it is in a comment. */
static size_t line_size(const char *text)
{
    size_t size = strcspn(text, "\n");

    while (text[size] && size > 0 && text[size - 1] == '\\' && !memchr(text, '#', size))
        size += 1 + strcspn(text + size + 1, "\n");
    return text[size] ? size + 1 : size;
}

static const char *path_of(const char *name)
{
    return file_beside(PAM_D "/", name);
}

static struct list read_lines(const char *name)
{
    struct bytes content = bytes_of("");
    struct list lines = {0};

    file_read(IGNORE_ERROR, file_open_any, path_of(name), MAX_FILE_BYTES, &content);
    for (const char *text = content.data; *text; text += line_size(text))
        list_add(&lines, parse_line(path_of(name), text_slice(text, line_size(text))));
    return lines;
}

static bool has_type(const struct line *line, const char *type)
{
    return text_is(line->type, type) || text_is(line->type, "@include");
}

/* Adds the modules' lines of one type, in the order in which they run. `path` has the files that include this one. */
static void flatten(const char *name, const char *type, struct list *path, struct list *out)
{
    if (path->count == MAX_INCLUDE_DEPTH || list_has(path, name))
        return;

    const struct list lines = read_lines(name);
    list_add(path, name);
    FOR_EACH (const struct line *line, &lines) {
        if (has_type(line, type) && line->include)
            flatten(line->include, type, path, out);
        else if (has_type(line, type) && line->module)
            list_add(out, line);
    }
    path->count--;
}

static struct list lines_of_type(const char *service, const char *type)
{
    struct list lines = {0};

    flatten(service, type, &(struct list){0}, &lines);
    return lines;
}

static bool is_marked(const struct line *line)
{
    return *line->type && text_ends(text_trim(line->raw), MARK);
}

static bool is_ours(const struct line *line)
{
    return text_is(line->module, MODULE_NAME);
}

static const struct line *find_module(const char *service)
{
    const struct list lines = lines_of_type(service, "auth");

    FOR_EACH (const struct line *line, &lines)
        if (is_ours(line))
            return line;
    return NULL;
}

static const char *config_of(const struct line *line)
{
    const char *config = DEFAULT_CONFIG_PATH;

    FOR_EACH (const char *argument, &line->arguments)
        if (text_after(argument, "config="))
            config = text_after(argument, "config=");
    return config;
}

static bool refuses_passwords(const char *control)
{
    if (text_after(control, "requi")) /* required or requisite */
        return true;
    return strstr(control, "default=die") && !strstr(control, "cred_insufficient");
}

struct stack_facts stack_examine(const char *service)
{
    const struct list own = read_lines(service), sessions = lines_of_type(service, "session");
    const struct line *module = find_module(service);
    struct stack_facts facts = {.exists = own.count > 0, .has_module = module != NULL};

    FOR_EACH (const struct line *line, &own)
        facts.is_enabled |= is_marked(line);
    if (module) {
        facts.config = config_of(module);
        facts.refuses_passwords = refuses_passwords(module->control);
    }
    FOR_EACH (const struct line *line, &sessions) {
        facts.records_sessions |= is_ours(line);
        if (facts.records_sessions && text_is(line->module, "pam_loginuid.so"))
            facts.records_too_early = true;
    }
    return facts;
}

/* Enabling */

static bool is_among(const char *word, const char *words)
{
    return word && strstr(words, xformat(" %s ", word)) != NULL;
}

static bool asks_password(const struct line *line)
{
    return has_type(line, "auth") && is_among(line->include, " common-auth password-auth system-auth ");
}

static bool only_skips_system_accounts(const struct line *line)
{
    const char *test = list_join(&line->arguments, " ");

    return text_is(test, "uid >= 1000") || text_is(test, "uid >= 1000 quiet") ||
           text_is(test, "uid >= 1000 quiet_success");
}

/* Whether the line is one that Debian, Ubuntu or authselect writes, and that a token may skip. */
static bool is_stock_line(const struct line *line, bool follows_password)
{
    static const char plumbing[] =
        " pam_cap.so pam_ecryptfs.so pam_env.so pam_faildelay.so pam_faillock.so"
        " pam_gnome_keyring.so pam_permit.so pam_reauthorize.so pam_sepermit.so pam_unix.so ";
    static const char never_required[] = " pam_extrausers.so pam_fprintd.so pam_krb5.so pam_ldap.so pam_localuser.so"
                                         " pam_sss.so pam_systemd_home.so pam_usertype.so pam_winbind.so ";

    if (is_among(line->module, never_required))
        return is_among(line->control, " sufficient optional ") || strstr(line->control, "success=done") ||
               strstr(line->control, "default=ignore") || strstr(line->control, "default=1") ||
               strstr(line->control, "default=2");
    if (text_is(line->module, "pam_deny.so")) /* Above the password, it demands a smart card. */
        return follows_password;
    if (text_is(line->module, "pam_succeed_if.so"))
        return is_marked(line) || only_skips_system_accounts(line);
    return is_among(line->module, plumbing);
}

static bool is_file_of_guides(const char *path)
{
    return is_among(text_after(path, PAM_D "/"), " token token-only token-or-password token-sudo token-session ");
}

static bool decides_nothing_from(const struct list *lines, size_t first)
{
    for (size_t i = first; i < lines->count; i++) {
        const struct line *line = lines->at[i];

        if (!text_is(line->module, "pam_permit.so") && !text_is(line->control, "optional"))
            return false;
    }
    return true;
}

/* Whether a token is enough today, by a control of `enable`, the guides or pam-auth-update. */
static bool needs_no_second_factor(const struct list *lines, size_t index)
{
    const struct line *line = lines->at[index];
    const struct list words = text_split(line->control, SPACES);
    const char *control = xformat("%s]", list_join(&words, " ")), *jump = text_after(control, "[success=");

    if (is_file_of_guides(line->file) && text_is(control, "[success=ok ignore=ignore default=die]"))
        return decides_nothing_from(lines, index + 1);
    if (text_is(line->file, PAM_D "/common-auth") && jump && strspn(jump, DIGITS) > 0)
        return text_is(strchr(control, ' '), strchr(TOKENS_OR_PASSWORDS, ' '));
    return text_is(control, TOKENS_OR_PASSWORDS) || text_is(control, TOKENS_ONLY);
}

/* Returns whether every line is known. */
static bool check_auth_lines(struct plan *plan, const char *service)
{
    const struct list lines = lines_of_type(service, "auth");
    bool follows_password = false, are_known = true;

    for (size_t i = 0; i < lines.count; i++) {
        const struct line *line = lines.at[i];
        bool is_known;

        if (is_ours(line))
            is_known = needs_no_second_factor(&lines, i);
        else
            is_known = is_stock_line(line, follows_password);
        if (!is_known) {
            plan_refuse(
                plan,
                "%s has an auth line for %s, which is not the distribution's, and a token might skip it. To keep "
                "it in force, see \"Stack controls\" in pam_k8s_oidc(8)",
                line->file, line->module);
            are_known = false;
        }
        follows_password |= text_is(line->module, "pam_unix.so");
    }
    return are_known;
}

/* The stack will no longer include these files. */
static void check_files_of_guides(struct plan *plan, const char *service)
{
    const struct list lines = read_lines(service);

    FOR_EACH (const struct line *outer, &lines) {
        if (!outer->include || !is_file_of_guides(path_of(outer->include)))
            continue;

        const struct list inner = read_lines(outer->include);
        FOR_EACH (const struct line *line, &inner) {
            if (*line->type && !is_ours(line) && !text_is(line->module, "pam_permit.so") && !asks_password(line))
                plan_refuse(plan, "enable replaces %s, which has a line of your own; move \"%s\" to %s", line->file,
                            text_trim(line->raw), path_of(service));
        }
    }
}

static const struct line *with_include(const struct line *line, const char *include)
{
    const char *old = strstr(line->raw, line->include);

    return parse_line(line->file,
                      xformat("%.*s%s%s", (int)(old - line->raw), line->raw, include, old + strlen(line->include)));
}

/* The service's own file without the module's auth and session lines. Includes that the guides replaced are back. */
static struct list without_module(const char *service)
{
    const struct list lines = read_lines(service);
    struct list left = {0};

    FOR_EACH (const struct line *line, &lines) {
        if (is_marked(line) || (is_ours(line) && !text_is(line->type, "account")) ||
            text_is(line->include, "token-session"))
            continue;
        if (is_among(line->include, " token-only token-or-password token-sudo "))
            line = with_include(line, "common-auth");
        else if (text_is(line->include, "token"))
            line = with_include(line, "password-auth");
        list_add(&left, line);
    }
    return left;
}

/* The index of the line before which the session line goes: the next after pam_loginuid, or else the first. */
static size_t place_of_session_line(const struct list *lines)
{
    size_t place = lines->count;

    for (size_t i = lines->count; i-- > 0;) {
        const struct line *line = lines->at[i];

        if (text_is(line->type, "session") && text_is(line->module, "pam_loginuid.so"))
            return i + 1;
        if (text_is(line->type, "session") || (line->include && text_after(line->include, "common-session")))
            place = i;
    }
    return place;
}

/* libpam finds a module by its name only in its own directory. */
static const char *module_path(struct plan *plan)
{
    if (access(PAM_DIR "/" MODULE_NAME, R_OK) != 0)
        plan_refuse(plan, PAM_DIR "/" MODULE_NAME " is missing; install the module's package");
    return file_is_absent(PAM_DIR "/pam_permit.so") ? PAM_DIR "/" MODULE_NAME : MODULE_NAME;
}

/* What the administrator has added to the module's line, such as device=, stays. */
static const char *module_with_arguments(struct plan *plan, const char *service, struct stack_wishes wishes)
{
    const struct line *old = find_module(service);
    const char *config = plan->config->node->file;
    const struct list wanted = text_split(wishes.arguments, " ");
    bool sets_groups = strstr(wishes.arguments, "require_group=") != NULL;
    struct list words = {0};

    list_add(&words, module_path(plan));
    list_extend(&words, &wanted);
    if (old && !file_is_same(config_of(old), config))
        plan_refuse(plan, "%s gives %s another config; run enable with --config %s", old->file, service,
                    config_of(old));
    if (!text_only(config, LOWER UPPER DIGITS "/._-+@"))
        plan_refuse(plan, "the config's path has characters that a PAM stack cannot hold; move it");
    if (!old && !file_is_same(config, DEFAULT_CONFIG_PATH))
        list_add(&words, xformat("config=%s", config));
    if (!old)
        return list_join(&words, " ");
    FOR_EACH (const char *argument, &old->arguments) {
        const char *groups = text_after(argument, "require_group=");
        bool was_ours = groups && (sets_groups || text_is(groups, wishes.earlier_group));

        if (!was_ours && !list_has(&words, argument))
            list_add(&words, argument);
    }
    return list_join(&words, " ");
}

static const char *auth_lines(struct plan *plan, const char *service, struct stack_wishes wishes, bool is_known)
{
    const char *control = wishes.keeps_passwords ? TOKENS_OR_PASSWORDS : TOKENS_ONLY;
    const char *module = module_with_arguments(plan, service, wishes);
    const char *guard = "";

    if (wishes.without_password)
        guard =
            xformat("auth requisite pam_succeed_if.so quiet user notingroup %s " MARK "\n", wishes.without_password);
    if (is_known)
        return xformat("auth %s %s " MARK "\n%s", control, module, guard);
    if (*guard)
        guard = xformat("#%s", guard);
    /* These lines are only printed. As they stand, they must skip nothing. */
    return xformat(
        "# Put this above the line that asks for a password, in place of any other line of the module.\n"
        "# N is the number of lines that a token replaces: those for the password, and not a second factor.\n"
        "#auth [success=N%s %s\n%s",
        strchr(control, ' '), module, guard);
}

static size_t count_lines(const struct list *lines, bool (*counts)(const struct line *line))
{
    size_t count = 0;

    FOR_EACH (const struct line *line, lines)
        count += counts(line);
    return count;
}

static bool includes_sudo(const struct line *line)
{
    return has_type(line, "auth") && text_is(line->include, "sudo");
}

void stack_plan_enable(struct plan *plan, const char *service, struct stack_wishes wishes)
{
    struct list lines = without_module(service), text = {0};
    const struct stack_facts today = stack_examine(service);
    const char *session = xformat("session " RECORD " %s " MARK "\n", module_path(plan));
    const char *purpose = xformat("the stack in %s", path_of(service));
    bool is_known = check_auth_lines(plan, service);

    check_files_of_guides(plan, service);
    if (count_lines(&lines, includes_sudo))
        return;
    if (count_lines(&lines, asks_password) != 1) {
        plan_refuse(plan, "%s is not the distribution's, which includes common-auth, password-auth or system-auth once",
                    path_of(service));
        is_known = false;
    }
    if (!is_known) { /* What is printed must remove nothing that is in force. */
        plan->has_unknown_stack = true;
        lines = read_lines(service);
        if (today.records_sessions)
            session = "";
        list_add(&text, auth_lines(plan, service, wishes, false));
    }

    size_t session_place = place_of_session_line(&lines);
    for (size_t i = 0; i < lines.count; i++) {
        const struct line *line = lines.at[i];

        if (i == session_place)
            list_add(&text, session);
        if (is_known && asks_password(line))
            list_add(&text, auth_lines(plan, service, wishes, true));
        list_add(&text, line->raw);
    }
    if (session_place == lines.count && lines.count && !text_ends(text.at[text.count - 1], "\n"))
        list_add(&text, "\n");
    if (session_place == lines.count)
        list_add(&text, session);
    if (today.has_module && !today.refuses_passwords && !wishes.keeps_passwords)
        purpose = "passwords, which it still takes";
    plan_file(plan, purpose, path_of(service), list_join(&text, ""), 0644);
}

void stack_plan_disable(struct plan *plan, const char *service)
{
    const struct list lines = read_lines(service);
    struct list text = {0};

    FOR_EACH (const struct line *line, &lines)
        if (!is_marked(line))
            list_add(&text, line->raw);
    if (text.count != lines.count)
        plan_file(plan, NULL, path_of(service), list_join(&text, ""), 0644);
}
