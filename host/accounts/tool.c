/* Running one of the system's tools, such as useradd. */
#include "host/accounts/tool.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/nolibs/bounds.h"
#include "common/nolibs/clock.h"
#include "common/nolibs/subprocess.h"
#include "common/util/bytes.h"
#include "common/util/text.h"

enum {
    TOOL_MS = 120 * 1000
};

const char *tool_find(const char *name)
{
    static const char *const directories[] = {"/usr/sbin", "/sbin", "/usr/bin", "/bin"};

    if (*name == '/')
        return access(name, X_OK) == 0 ? name : NULL;
    for (size_t i = 0; i < COUNT(directories); i++) {
        const char *path = xformat("%s/%s", directories[i], name);

        if (access(path, X_OK) == 0)
            return path;
    }
    return NULL;
}

bool tool_has_systemd(void)
{
    return access("/run/systemd/system", F_OK) == 0;
}

static enum tool_result run(struct error *error, const char **arguments, const char **output)
{
    static const char *const environment[] = {"PATH=/usr/sbin:/usr/bin:/sbin:/bin", NULL};
    struct subprocess tool = {.deadline_ms = clock_steady_ms() + TOOL_MS, .limit = MAX_FILE_BYTES};
    struct subprocess_failure outcome;
    const char *name = arguments[0];

    *output = "";
    arguments[0] = tool_find(name);

    int code = ENOENT;
    if (arguments[0])
        code = subprocess_start_tool(&tool, (char **)arguments, (char **)environment, false);
    arguments[0] = name;
    if (code) {
        error_set(error, REASON_UNAVAILABLE, "cannot start %s: %s", name, strerror(code));
        return TOOL_FAILED;
    }

    const char *failure = subprocess_collect(&tool, bytes_of(NULL), &outcome);
    if (tool.output)
        *output = xformat("%s", tool.output);
    subprocess_end(&tool);
    if (!failure)
        return TOOL_SUCCEEDED;
    error_set(error, REASON_UNAVAILABLE, "%s %s", name, failure);
    if (outcome.has_timed_out)
        return TOOL_TIMED_OUT;
    return TOOL_FAILED;
}

enum tool_result tool_run(struct error *error, const char **arguments)
{
    const char *unused;

    return run(error, arguments, &unused);
}

bool tool_messages_begin(struct tool_messages *messages)
{
    messages->file = memfd_create("messages", MFD_CLOEXEC);
    if (messages->file < 0)
        return false;
    messages->saved_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (messages->saved_stderr < 0)
        return false;
    return dup2(messages->file, STDERR_FILENO) >= 0;
}

const char *tool_messages_end(const struct tool_messages *messages)
{
    struct bytes text = bytes_of("");

    dup2(messages->saved_stderr, STDERR_FILENO);
    close(messages->saved_stderr);
    if (lseek(messages->file, 0, SEEK_SET) == 0)
        bytes_read(messages->file, MAX_FILE_BYTES, &text);
    close(messages->file);
    return text.data;
}

bool tool_capture(struct error *error, const char **arguments, const char **output)
{
    struct tool_messages messages;

    if (!tool_messages_begin(&messages))
        out_of_memory();

    bool succeeded = run(error, arguments, output) == TOOL_SUCCEEDED;
    const char *said = tool_messages_end(&messages);
    *output = xformat("%s%s", *output, said);

    const struct list lines = text_split(said, "\r\n");
    if (!succeeded && lines.count)
        error->detail = xformat("%s: %s", error->detail, list_join(&lines, "; "));
    return succeeded;
}
