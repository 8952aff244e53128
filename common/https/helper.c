/* Runs the fetch helper for one request, or keeps it for several. */
#include "common/https/helper.h"

#include <string.h>
#include <unistd.h>

#include "common/nolibs/locate.h"
#include "common/nolibs/verifier_protocol.h"
#include "common/util/file.h"
#include "common/util/safe_path.h"
#include "common/util/worker.h"

enum {
    GRACE_MS = 200 /* for the helper to report its own time-out */
};

static const char *chosen_path;        /* by helper= or --helper; or NULL */
static struct subprocess early_helper; /* started, and waiting for its first request */

void helper_choose(const char *path)
{
    chosen_path = path;
}

static struct locate_from own_location(void)
{
    const char *self = file_own_program();
    bool is_verifier = self && text_ends(self, "/" VERIFIER_NAME);

    return (struct locate_from){
        .helper = chosen_path, .self = self, .installed_in = is_verifier ? LIBEXEC_DIR : BIN_DIR};
}

const char *helper_locate(const char *name)
{
    return locate_program(own_location(), name, xalloc(PATH_MAX));
}

const char *helper_path(void)
{
    return chosen_path ? chosen_path : helper_locate(HELPER_NAME);
}

/* Sets the error and returns true if the moved helper exists, but was passed over because others can change it. */
static bool explain_unsafe_helper(struct error *error)
{
    char moved[PATH_MAX];

    if (chosen_path || !locate_moved(own_location(), HELPER_NAME, moved))
        return false;
    if (access(moved, X_OK) != 0 || file_is_same(moved, helper_path()))
        return false;
    if (safe_path_check(error, moved, false) != PATH_UNSAFE)
        error_set(error, REASON_UNAVAILABLE,
                  "%s leads to a file of another name, or others could change it; give it with --helper", moved);
    error->reason = REASON_UNAVAILABLE;
    error_prefix(error, "cannot start the helper");
    return true;
}

static bool start(struct error *error, const char *path, const char *mode, struct subprocess *helper)
{
    char *const arguments[] = {(char *)path, (char *)mode, NULL}, *const environment[] = {NULL};

    if (early_helper.pid && text_is(mode, MODE_HTTPS)) {
        *helper = early_helper;
        early_helper = (struct subprocess){0};
        return true;
    }

    int code = subprocess_start_isolated(helper, arguments, environment);
    if (!code)
        return true;
    if (explain_unsafe_helper(error))
        return false;
    error_set(error, REASON_UNAVAILABLE, "cannot start the helper %s: %s", path, strerror(code));
    return ADVISE(error, "install it, or give its path with helper= or --helper");
}

/* If the helper cannot start now, the request tries again and reports why. */
void helper_start_early(void)
{
    if (!early_helper.pid)
        start(IGNORE_ERROR, helper_path(), MODE_HTTPS, &early_helper);
}

void helper_end_unused(void)
{
    subprocess_end(&early_helper);
}

static enum fault fault_in(struct error *error, const struct frame *reply)
{
    if (reply->field[HELPER_OWN_ERROR].data) {
        error_set(error, REASON_UNAVAILABLE, "the helper failed: %s", reply->field[HELPER_OWN_ERROR].data);
        return FAULT_HELPER;
    }
    if (!reply->field[HELPER_ERROR].data)
        return FAULT_NONE;
    error_set(error, REASON_UNAVAILABLE, "%s", reply->field[HELPER_ERROR].data);
    return FAULT_SERVER;
}

enum fault helper_call(struct error *error, const struct deadline *deadline, const char *mode,
                       struct subprocess *persistent, struct frame *request, struct frame *reply)
{
    const char *path = helper_path();
    struct subprocess single = {0};
    struct subprocess *helper = persistent ? persistent : &single;

    if (clock_steady_ms() >= deadline->end_ms) {
        error_set(error, REASON_UNAVAILABLE, "timed out before the request could start");
        return FAULT_HELPER;
    }
    if (!helper->pid && !start(error, path, mode, helper))
        return FAULT_HELPER;
    helper->deadline_ms = deadline->end_ms + GRACE_MS;
    helper->limit = MAX_FRAME_BYTES;
    helper->is_persistent = persistent != NULL;
    request->field[HELPER_VERSION] = bytes_of(PROTOCOL_VERSION);
    frame_set_number(request, HELPER_DEADLINE, deadline->end_ms);
    if (!worker_collect(error, xformat("the helper %s", path), helper, request, reply))
        return FAULT_HELPER;

    enum fault fault = fault_in(error, reply);
    if (fault != FAULT_NONE) /* a request that timed out may still be running in the helper */
        subprocess_end(helper);
    return fault;
}
