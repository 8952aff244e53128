/* Running one of the system's tools, such as useradd. The tool gets nothing of the caller's environment. */
#ifndef HOST_ACCOUNTS_TOOL_H
#define HOST_ACCOUNTS_TOOL_H

#include "common/util/error.h"

/* The tool's path, or NULL. */
const char *tool_find(const char *name);

enum tool_result {
    TOOL_FAILED,
    TOOL_TIMED_OUT, /* it may still be at work */
    TOOL_SUCCEEDED,
};

/* Whether systemd runs this system. */
bool tool_has_systemd(void);

/* The arguments start with the tool's name, and end in NULL. Its messages go to standard error. */
enum tool_result tool_run(struct error *error, const char **arguments);

/* Like tool_run(), but `*output` gets the tool's output and messages. On failure, the error gets the messages too. */
bool tool_capture(struct error *error, const char **arguments, const char **output);

/* Collects what this process and its tools write to standard error. */
struct tool_messages {
    int file, saved_stderr;
};

/* On failure it sets errno and may leave files open, so the caller must exit. */
bool tool_messages_begin(struct tool_messages *messages);

/* Puts standard error back, and returns the text. */
const char *tool_messages_end(const struct tool_messages *messages);

#endif
