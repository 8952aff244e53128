/* Running one of the system's tools, such as useradd. Nothing of the caller's environment reaches it. */
#ifndef HOST_ACCOUNTS_TOOL_H
#define HOST_ACCOUNTS_TOOL_H

#include "common/util/error.h"

/* Its path, or NULL. */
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

/* The same, but it returns all that the tool printed in `*output`, and adds that to the error. */
bool tool_capture(struct error *error, const char **arguments, const char **output);

#endif
