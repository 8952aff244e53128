/*
 * pam-k8s-oidc-fetch: makes HTTPS requests and draws QR codes without root, and runs exec plugins as its caller's user.
 * It is not setuid, so it can do nothing that its caller could not. Each request on standard input gets one reply on
 * standard output.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef HAVE_QRENCODE
#include <qrencode.h>
#endif

#include "common/nolibs/subprocess.h"
#include "common/util/privileges.h"
#include "common/util/worker.h"
#include "fetch/fetch.h"

struct helper_mode {
    const char *name;
    bool keeps_user; /* a plugin reads the files of the module's user */
    void (*run)(struct deadline, const struct frame *, struct frame *);
};

/* What this process could do to its own privileges when it started. */
struct startup {
    bool has_own_limits;    /* its caller's resource limits are lifted */
    const char *drop_error; /* why it could not drop root, or NULL */
};

/*
 * Runs an exec plugin until the deadline. The plugin's standard error is dropped, because it could hold a credential.
 * main() ends whatever the plugin leaves running.
 */
static void fetch_plugin(struct deadline deadline, const struct frame *request, struct frame *reply)
{
    struct list arguments = bytes_unpack(request->field[HELPER_ARGUMENTS]);
    struct list environment = bytes_unpack(request->field[HELPER_ENVIRONMENT]);
    struct subprocess plugin = {.deadline_ms = deadline.end_ms, .limit = MAX_REPLY_BYTES};
    struct subprocess_failure outcome;

    if (arguments.count == 0) {
        fetch_report(reply, HELPER_OWN_ERROR, "its request names no plugin");
        return;
    }
    list_add(&arguments, NULL);
    list_add(&environment, NULL);

    int code = subprocess_start_tool(&plugin, (char **)arguments.at, (char **)environment.at, false);
    if (code) {
        fetch_report(reply, HELPER_ERROR, "cannot be started: %s", strerror(code));
        return;
    }

    const char *failure = subprocess_collect(&plugin, bytes_of(NULL), &outcome);
    if (failure)
        fetch_report(reply, HELPER_ERROR, "%s", failure);
    else
        reply->field[HELPER_BODY] = (struct bytes){.data = plugin.output, .size = plugin.size};
}

/* Draws a link as a QR code for a terminal. A reply without a body means that there is no picture. */

#ifdef HAVE_QRENCODE

enum {
    MARGIN = 2,
    MAX_WIDTH = 33, /* version 4: with the link under it, the picture still fits 24 lines */
};

static bool is_light(const QRcode *code, int x, int y)
{
    return x < 0 || y < 0 || x >= code->width || y >= code->width || !(code->data[y * code->width + x] & 1);
}

static void fetch_qr(struct deadline deadline, const struct frame *request, struct frame *reply)
{
    /* A character is two modules high, and ink is light, as on a dark terminal. */
    static const char *const cells[2][2] = {{" ", "\u2584"}, {"\u2580", "\u2588"}};
    const char *link = request->field[HELPER_BODY].data;
    struct buffer picture = {0};

    (void)deadline;
    if (!link)
        return;

    QRcode *code = QRcode_encodeString(link, 0, QR_ECLEVEL_L, QR_MODE_8, 1);
    if (code && code->width <= MAX_WIDTH) {
        for (int y = -MARGIN; y < code->width + MARGIN; y += 2) {
            for (int x = -MARGIN; x < code->width + MARGIN; x++) {
                const char *cell = cells[is_light(code, x, y)][is_light(code, x, y + 1)];

                buffer_add(&picture, cell, strlen(cell));
            }
            buffer_add(&picture, "\n", 1);
        }
        reply->field[HELPER_BODY] = buffer_bytes(&picture);
    }
    QRcode_free(code);
}

#else

static void fetch_qr(struct deadline deadline, const struct frame *request, struct frame *reply)
{
    (void)deadline;
    (void)request;
    (void)reply;
}

#endif

static const struct helper_mode modes[] = {
    {MODE_HTTPS, false, fetch_https},
    {MODE_PLUGIN, true, fetch_plugin},
    {MODE_QR, false, fetch_qr},
};

void fetch_report(struct frame *reply, enum helper_tag tag, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    reply->field[tag] = bytes_of(xvformat(format, args));
    va_end(args);
}

static void serve(const struct helper_mode *mode, struct startup startup, const struct frame *request,
                  struct frame *reply)
{
    if (!protocol_is_ours(request->field[HELPER_VERSION].data)) {
        fetch_report(reply, HELPER_OWN_ERROR,
                     "it is from another release than the program that started it; restart that program");
        return;
    }
    if (startup.drop_error) {
        fetch_report(reply, HELPER_OWN_ERROR, "it cannot change its user, which takes CAP_SETUID and CAP_SETGID: %s",
                     startup.drop_error);
        return;
    }

    const struct deadline deadline = deadline_after(frame_number(request, HELPER_DEADLINE) - clock_steady_ms());
    if (deadline.timeout_ms <= 0) {
        fetch_report(reply, HELPER_OWN_ERROR, "it timed out before it could start");
        return;
    }
    alarm((unsigned)(deadline.timeout_ms / 1000 + 2)); /* in case its caller is gone, and a library never returns */
    mode->run(deadline, request, reply);
    /* The caller of su chooses its limits, and must not be able to make a server look dead to other logins. */
    if (!startup.has_own_limits && reply->field[HELPER_ERROR].data)
        fetch_report(reply, HELPER_OWN_ERROR, "%s (under its caller's resource limits)",
                     reply->field[HELPER_ERROR].data);
}

static bool serve_next(const struct helper_mode *mode, struct startup startup)
{
    struct frame request, reply = {0};

    alarm(MAX_TIMEOUT_SECONDS); /* in case its caller is stopped */
    if (!worker_read_request(&request))
        return false;
    /* A plugin must not inherit an ignored signal. */
    if (mode->keeps_user)
        signal(SIGPIPE, SIG_DFL);
    serve(mode, startup, &request, &reply);
    signal(SIGPIPE, SIG_IGN);
    return bytes_write(STDOUT_FILENO, frame_bytes(&reply));
}

int main(int argc, char **argv)
{
    const struct helper_mode *mode = NULL;

    for (size_t i = 0; argc == 2 && i < COUNT(modes); i++)
        if (text_is(argv[1], modes[i].name))
            mode = &modes[i];
    if (!mode) {
        fputs("pam-k8s-oidc-fetch is started by pam_k8s_oidc.so and by pam-k8s-oidc, not by hand.\n", stderr);
        return 2;
    }
    subprocess_close_inherited();
    umask(022);

    struct startup startup = {.has_own_limits = privileges_lift_limits()};
    if (!mode->keeps_user && !privileges_drop_root())
        startup.drop_error = xformat("%s", strerror(errno));
    signal(SIGPIPE, SIG_IGN);
    while (serve_next(mode, startup))
        continue;
    shutdown(STDOUT_FILENO, SHUT_WR);
    /* End whatever a plugin has left running in this process group. The caller does that too, but may be gone. */
    if (mode->keeps_user && getpgrp() == getpid())
        kill(0, SIGKILL);
    _exit(0); /* a name lookup may still be running in libcurl's thread */
}
