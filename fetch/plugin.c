/* Runs an exec plugin until the deadline. What it writes to standard error is dropped: it could hold a credential. */
#include <string.h>

#include "fetch/fetch.h"

/* This process ends soon, together with whatever the plugin has left running. */
void fetch_plugin(struct deadline deadline, const struct frame *request, struct frame *reply)
{
    struct list arguments = bytes_unpack(request->field[HELPER_ARGUMENTS]);
    struct list environment = bytes_unpack(request->field[HELPER_ENVIRONMENT]);
    struct subprocess plugin = {deadline.end_ms, MAX_REPLY_BYTES};
    struct subprocess_failure room;

    if (arguments.count == 0) {
        fetch_report(reply, HELPER_OWN_ERROR, "its request names no plugin");
        return;
    }
    list_add(&arguments, NULL);
    list_add(&environment, NULL);

    int code = subprocess_start_tool(&plugin, (char **)arguments.at, (char **)environment.at, false);
    const char *failure =
        code ? xformat("cannot be started: %s", strerror(code)) : subprocess_collect(&plugin, bytes_of(NULL), &room);
    if (failure)
        fetch_report(reply, HELPER_ERROR, "%s", failure);
    else
        reply->field[HELPER_BODY] = (struct bytes){plugin.output, plugin.size};
}
