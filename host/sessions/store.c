/* The records of sessions: one file each, named by its id, which only root can read. */
#include "host/sessions/store.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <syslog.h>
#include <unistd.h>

#include "common/nolibs/clock.h"
#include "common/nolibs/frame.h"
#include "common/util/digest.h"
#include "common/util/file.h"
#include "common/util/safe_path.h"
#include "host/sessions/newest.h"

#define TIDIED RUN_DIRECTORY "/tidied" /* an empty file, with the time of the last session_tidy() */

enum {
    ID_DIGITS = 12,
    TIDY_MS = 60 * 1000,
    LOG_WAIT_US = 500 * 1000,
    SHORT_LOG_WAIT_US = 1000, /* once a line has had to wait */
};

static const char *path_of(const char *id)
{
    return xformat(SESSION_DIRECTORY "/%s", id);
}

static bool write_record(struct error *error, const struct session *session)
{
    int directory = run_directory_open(error, SESSION_DIRECTORY);

    if (directory < 0)
        return false;

    bool written = file_replace(directory, session->id, 0600, session_encode(session), false);
    if (!written)
        error_set(error, REASON_UNAVAILABLE, "cannot write in " SESSION_DIRECTORY ": %s", strerror(errno));
    close(directory);
    return written;
}

bool session_record_open(struct error *error, struct session *session)
{
    struct process self, application;

    session->boot_id = process_boot_id();
    session->pid_namespace = process_pid_namespace();
    if (!session->boot_id || !session->pid_namespace || !process_read_self(&self) ||
        !process_read_parent(&self, &application))
        return FAIL(error, REASON_UNAVAILABLE, "cannot find the application in /proc; mount it");

    /* Comparing with the application's parent would not do: an orphan's parent has no id, whatever it inherited. */
    session->owns_audit_session =
        self.audit_session != session->audit_session && self.audit_session != NO_AUDIT_SESSION;
    session->audit_session = self.audit_session;
    session->application = application.id;
    session->started = clock_wall_ms() / 1000;
    session->started_ms = clock_boot_ms();

    const char *digits = sha256_hex(error, bytes_of(base64url_random(ID_DIGITS)));
    if (!digits)
        return false;
    session->id = xformat("%.*s", ID_DIGITS, digits);
    if (!newest_login_save(error, session))
        return false;
    return write_record(error, session);
}

/* The timer runs `refresh`, which tidies. On a host without the timer, a logout tidies, at most once a minute. */
static void tidy_now_and_then(void)
{
    struct list live = {0};
    struct stat status;

    if (stat(TIDIED, &status) == 0 && llabs(clock_age_ms(status.st_mtim)) < TIDY_MS)
        return;
    if (session_read_live(IGNORE_ERROR, &(struct census){0}, &live))
        session_tidy(&live);
}

/*
 * A session that owns its audit session keeps its record. To see whether it has processes left, this would have to read
 * every process, which would slow each logout on a busy host.
 */
bool session_record_close(struct error *error, struct session *session)
{
    session->closed = true;
    if (session->owns_audit_session && !write_record(error, session))
        return false;
    if (!session->owns_audit_session && unlink(path_of(session->id)) != 0 && errno != ENOENT)
        return FAIL(error, REASON_UNAVAILABLE, "cannot remove %s: %s", path_of(session->id), strerror(errno));
    tidy_now_and_then();
    return true;
}

void session_tidy(const struct list *live_sessions)
{
    int fd = open(TIDIED, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

    if (fd >= 0)
        close(fd);
    newest_login_tidy(live_sessions);
    tmux_directory_tidy(live_sessions);
}

bool session_is_recorded(const char *id)
{
    return access(path_of(id), F_OK) == 0;
}

/* `*out` stays NULL if the record has just been removed. */
static bool read_record(struct error *error, const char *id, struct session **out)
{
    const char *path = path_of(id);
    struct bytes text;

    *out = NULL;
    if (!file_read(error, file_open_any, path, MAX_FRAME_BYTES, &text))
        return file_is_absent(path);

    struct session *session = session_decode(error, text, path);
    if (session && !text_is(session->id, id))
        return FAIL(error, REASON_UNAVAILABLE, "%s is the record of another session; remove it", path);
    *out = session;
    return session != NULL;
}

static int compare_starts(const void *a, const void *b)
{
    const struct session *first = *(const struct session *const *)a, *second = *(const struct session *const *)b;

    return (first->started_ms > second->started_ms) - (first->started_ms < second->started_ms);
}

static bool read_listed(struct error *error, DIR *listing, struct list *out)
{
    const char *boot_id = process_boot_id(), *pid_namespace = process_pid_namespace();
    bool read_all = true;

    if (!boot_id || !pid_namespace)
        return FAIL(error, REASON_UNAVAILABLE, "cannot find the sessions' processes without /proc; mount it");
    if (!process_can_see_others())
        return FAIL(error, REASON_UNAVAILABLE, "/proc hides other processes (hidepid); run this with CAP_SYS_PTRACE");
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct session *session = NULL;
        struct error cause;

        if (*entry->d_name != '.' && !read_record(&cause, entry->d_name, &session)) {
            *error = cause;
            read_all = false;
        }
        if (!session)
            continue;
        if (!text_is(session->boot_id, boot_id)) /* a container's /run can outlast a boot */
            unlink(path_of(session->id));
        else if (!text_is(session->pid_namespace, pid_namespace))
            read_all = FAIL(error, REASON_UNAVAILABLE,
                            "%s is from another PID namespace; run this there, or remove the file if that has ended",
                            path_of(session->id));
        else
            list_add(out, session);
    }
    return read_all;
}

bool session_read_all(struct error *error, struct list *out)
{
    enum safety safety = safe_path_check(error, SESSION_DIRECTORY, false);

    if (safety != PATH_SAFE)
        return safety == PATH_MISSING;

    DIR *listing = opendir(SESSION_DIRECTORY);
    if (!listing)
        return FAIL(error, REASON_UNAVAILABLE, "cannot open " SESSION_DIRECTORY ": %s", strerror(errno));

    bool read_all = read_listed(error, listing, out);
    closedir(listing);
    if (out->count)
        qsort(out->at, out->count, sizeof(*out->at), compare_starts);
    return read_all;
}

/* For a record that says "open" although its application has ended. It may have closed the session just before. */
static void close_for_application(struct census *census, struct session *session)
{
    struct session *now;

    session->closed = true;
    if (!read_record(IGNORE_ERROR, session->id, &now) || !now || now->closed)
        return;
    session_log(session_log_line(session, "closed"));
    if (census_find(census, session))
        write_record(IGNORE_ERROR, session);
}

bool session_read_live(struct error *error, struct census *census, struct list *out)
{
    struct list all = {0};
    bool read_all = session_read_all(error, &all);

    for (size_t i = 0; i < all.count; i++) {
        struct session *session = (struct session *)all.at[i];

        if (!session->closed && !process_is_running(session->application))
            close_for_application(census, session);
        if (!session->closed || census_find(census, session))
            list_add(out, session);
        else
            unlink(path_of(session->id));
    }
    return read_all;
}

static volatile sig_atomic_t log_is_stuck;

static void note_stuck_log(int number)
{
    (void)number;
    log_is_stuck = true;
}

/* syslog() waits for ever if the daemon does not read. One SIGALRM ends that wait, and the next ends the retry. */
void session_log(struct log_line line)
{
    struct timeval wait = {.tv_usec = LOG_WAIT_US};
    sigset_t only_alarm, before;

    if (log_is_stuck)
        wait.tv_usec = SHORT_LOG_WAIT_US;
    sigemptyset(&only_alarm);
    sigaddset(&only_alarm, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = note_stuck_log}, NULL);
    sigprocmask(SIG_UNBLOCK, &only_alarm, &before);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_interval = wait, .it_value = wait}, NULL);
    openlog("pam-k8s-oidc", LOG_PID, LOG_AUTHPRIV);
    syslog(LOG_NOTICE, "%s", line.text);
    closelog();
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (log_is_stuck)
        fprintf(stderr, "pam-k8s-oidc: syslog does not read, and may have lost: %s\n", line.text);
}
