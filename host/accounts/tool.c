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

    int code = arguments[0] ? subprocess_start_tool(&tool, (char **)arguments, (char **)environment, false) : ENOENT;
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
    return outcome.has_timed_out ? TOOL_TIMED_OUT : TOOL_FAILED;
}

enum tool_result tool_run(struct error *error, const char **arguments)
{
    const char *unused;

    return run(error, arguments, &unused);
}

bool tool_capture(struct error *error, const char **arguments, const char **output)
{
    int messages = memfd_create("messages", MFD_CLOEXEC), own = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3);
    struct bytes said = bytes_of("");

    if (messages < 0 || own < 0 || dup2(messages, STDERR_FILENO) < 0)
        out_of_memory();

    bool succeeded = run(error, arguments, output) == TOOL_SUCCEEDED;
    dup2(own, STDERR_FILENO);
    close(own);
    if (lseek(messages, 0, SEEK_SET) == 0)
        bytes_read(messages, MAX_FILE_BYTES, &said);
    close(messages);
    *output = xformat("%s%s", *output, said.data);

    const struct list lines = text_split(said.data, "\r\n");
    if (!succeeded && lines.count)
        error->detail = xformat("%s: %s", error->detail, list_join(&lines, "; "));
    return succeeded;
}
