/* A plan of changes to the host: collects the changes, prints them, applies them, and undoes them after a failure. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/admin/admin.h"
#include "cli/admin/enable/enable.h"
#include "common/nolibs/bounds.h"
#include "common/nolibs/clock.h"
#include "common/util/text.h"

enum {
    LOCK_WAIT_MS = 60 * 1000,
    RELOAD_MS = 300, /* systemctl does not always wait until sshd listens again */
};

static bool read_text(struct error *error, const char *path, const char **out)
{
    struct bytes content;

    *out = NULL;
    if (file_is_absent(path))
        return true;
    if (!file_read(error, file_open_any, path, MAX_FILE_BYTES, &content))
        return false;
    *out = content.data;
    if (strlen(content.data) != content.size)
        return FAIL(error, REASON_CONFIG, "%s is not text", path);
    return true;
}

static bool is_same_text(const char *text, const char *other)
{
    return text == other || text_is(text, other);
}

const char *plan_read(struct plan *plan, const char *path)
{
    struct error error;
    const char *text;

    if (!read_text(&error, path, &text))
        plan_refuse(plan, "%s", error_message(&error));
    return text;
}

void plan_add(struct plan *plan, struct change change)
{
    change.service = plan->service;
    list_add(&plan->changes, XCOPY(change));
}

bool plan_file(struct plan *plan, const char *purpose, const char *path, const char *text, mode_t mode)
{
    const char *before = plan_read(plan, path);

    if (is_same_text(before, text))
        return false;
    plan_add(plan,
             (struct change){
                 .kind = CHANGE_FILE, .purpose = purpose, .path = path, .before = before, .after = text, .mode = mode});
    return true;
}

void plan_hold_back(struct plan *plan, const struct list *paths)
{
    const struct list changes = plan->changes;

    plan->changes = (struct list){0};
    FOR_EACH (const struct change *planned, &changes) {
        struct change change = *planned;
        bool is_held = change.kind == CHANGE_FILE && (!change.after || list_has(paths, change.path));

        if (is_held && change.before)
            continue;
        if (is_held) {
            const struct list lines = text_split(change.after, "\n");

            change.after = xformat("# Only once the module's auth line is in place:\n#%s\n", list_join(&lines, "\n#"));
        }
        list_add(&plan->changes, XCOPY(change));
    }
}

static struct list words_of(const char *const *words)
{
    struct list list = {0};

    while (*words)
        list_add(&list, *words++);
    return list;
}

void plan_command(struct plan *plan, const char *purpose, const char *const *words)
{
    struct list copy = words_of(words);

    list_add(&copy, NULL);
    plan_add(plan, (struct change){.kind = CHANGE_COMMAND, .purpose = purpose, .command = (const char **)copy.at});
}

void plan_refuse(struct plan *plan, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    const char *cause = xvformat(format, args);
    va_end(args);
    FOR_EACH (const struct remark *refusal, &plan->refusals)
        if (text_is(refusal->text, cause))
            return;
    list_add(&plan->refusals, XCOPY((struct remark){.service = plan->service, .text = cause}));
}

void plan_warn(struct plan *plan, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    const char *text = xvformat(format, args);
    va_end(args);
    list_add(&plan->warnings, XCOPY((struct remark){.service = plan->service, .text = text}));
}

void plan_note(struct plan *plan, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    list_add(&plan->notes, xvformat(format, args));
    va_end(args);
}

/* sshd closes the files that it inherits, so the path leads through this process. */
const char *plan_draft(const char *text)
{
    int fd = memfd_create("draft", MFD_CLOEXEC);

    if (fd < 0 || fchmod(fd, 0440) != 0 || !bytes_write(fd, bytes_of(text)))
        out_of_memory();

    const char *self = realpath("/proc/self", xalloc(PATH_MAX));
    return xformat("/proc/%s/fd/%d", strrchr(self, '/') + 1, fd);
}

/* sshd writes its pid file again when it reloads. */
bool plan_owes_reload(const char *pid_file)
{
    struct stat owed, started;

    if (stat(RELOAD_PATH, &owed) != 0)
        return false;
    if (!pid_file || stat(pid_file, &started) != 0)
        return tool_has_systemd();
    return clock_age_ms(started.st_mtim) >= clock_age_ms(owed.st_mtim);
}

static const char *describe(const struct change *change)
{
    if (change->kind == CHANGE_TEMPLATE)
        return "pam-k8s-oidc refresh";
    if (change->kind == CHANGE_FILE)
        return xformat("%s %s", change->after ? "write" : "remove", change->path);
    if (!change->command)
        return NULL;

    const struct list words = words_of(change->command);
    return list_join(&words, " ");
}

static void print_diff(const struct change *change)
{
    const char *old_name = change->before ? change->path : "/dev/null";
    const char *new_name = change->after ? change->path : "/dev/null";
    const char *old_draft = plan_draft(change->before ? change->before : "");
    const char *new_draft = plan_draft(change->after ? change->after : "");
    const char *arguments[] = {
        "diff",    "--unified=1", xformat("--label=%s", old_name), xformat("--label=%s", new_name), old_draft,
        new_draft, NULL};
    struct error error;
    const char *output;

    /* diff exits with 1 if the files differ, so any output counts as success. */
    if (tool_capture(&error, arguments, &output) || *output)
        fputs(output, stdout);
    else
        cli_print(stdout, "%s (%s)", describe(change), error_message(&error));
}

void plan_print(const struct plan *plan)
{
    FOR_EACH (const struct change *change, &plan->changes) {
        if (change->kind == CHANGE_FILE)
            print_diff(change);
        else if (describe(change))
            cli_print(stdout, "$ %s", describe(change));
    }
}

bool plan_lock(struct error *error)
{
    /* This needs a file of its own, because the code for sessions locks the directory. */
    return run_directory_lock_file(error, "enable.lock", LOCK_WAIT_MS) >= 0;
}

/* A link stays a link, and a file keeps its mode. */
static bool write_file(const char *path, const char *text, mode_t mode)
{
    const char *real = realpath(path, xalloc(PATH_MAX));
    struct stat status;

    if (!text)
        return unlink(path) == 0;
    if (real && stat(real, &status) == 0) {
        path = real;
        mode = status.st_mode & ~(mode_t)S_IFMT;
    }

    int directory = open(file_beside(path, "."), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool written = directory >= 0 && file_replace(directory, strrchr(path, '/') + 1, mode, bytes_of(text), true);
    int code = errno;
    close(directory);
    errno = code;
    return written;
}

static bool replace(struct error *error, const struct change *change, const char *from, const char *to)
{
    const char *now;

    if (!read_text(error, change->path, &now))
        return false;
    if (!is_same_text(now, from))
        return FAIL(error, REASON_UNAVAILABLE, "%s has just been changed by someone else", change->path);
    if (text_after(change->path, "/etc/ssh/"))
        close(open(RELOAD_PATH, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
    if (!write_file(change->path, to, change->mode))
        return FAIL(error, REASON_UNAVAILABLE, "cannot change %s: %s", change->path, strerror(errno));
    return true;
}

static bool reload(struct error *error, const struct change *change)
{
    const char *unused;

    if (!change->command)
        return true;
    if (!tool_capture(error, change->command, &unused))
        return false;
    clock_sleep_ms(RELOAD_MS);
    unlink(RELOAD_PATH);
    return true;
}

static bool make_change(struct error *error, const struct plan *plan, const struct change *change)
{
    const char *unused;

    if (change->kind == CHANGE_FILE)
        return replace(error, change, change->before, change->after);
    if (change->kind == CHANGE_TEMPLATE)
        return cli_refresh_new_accounts(error, plan->config);
    if (change->kind == CHANGE_RELOAD)
        return reload(error, change);
    return tool_capture(error, change->command, &unused);
}

/*
 * Goes back through the same safe states, from the change that has failed. A running sshd must have its old settings
 * before its stack becomes the old one, which may take passwords. A reload that has failed may still have happened.
 */
static bool roll_back(const struct plan *plan, size_t failed)
{
    const struct change *to_reload = NULL;
    bool is_reloaded = true;
    struct error error;

    for (size_t i = failed + 1; i-- > 0;) {
        const struct change *change = plan->changes.at[i];

        if (change->kind == CHANGE_RELOAD)
            to_reload = change;
        if (change->kind != CHANGE_FILE || i == failed)
            continue;
        if (to_reload && !text_after(change->path, "/etc/ssh/")) {
            is_reloaded = reload(IGNORE_ERROR, to_reload);
            to_reload = NULL;
        }
        if (!is_reloaded && text_is(change->path, "/etc/pam.d/sshd"))
            cli_print(stderr, "pam-k8s-oidc: %s is not put back, because sshd may still have the new settings",
                      change->path);
        else if (!replace(&error, change, change->after, change->before))
            return cli_fail(&error, false);
    }
    if (to_reload && !reload(IGNORE_ERROR, to_reload))
        return false;
    return is_reloaded;
}

bool plan_apply(struct error *error, const struct plan *plan)
{
    for (size_t i = 0; i < plan->changes.count; i++) {
        const struct change *change = plan->changes.at[i];

        if (describe(change))
            cli_print(stdout, "%s", describe(change));
        fflush(stdout);
        if (make_change(error, plan, change))
            continue;
        if (roll_back(plan, i))
            return ADVISE(error, "the files are as they were; mend that, and run the command again");
        return ADVISE(error, "not all could be put back; mend that, and run the command again");
    }
    return true;
}
