/* Which login stands for a caller of sudo: the session that the caller is in, and the person's newest login. */
#include "host/sessions/newest.h"

#include <errno.h>
#include <pwd.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/nolibs/clock.h"
#include "common/nolibs/frame.h"
#include "common/util/digest.h"
#include "common/util/file.h"
#include "host/sessions/store.h"

#define LOGIN_DIRECTORY RUN_DIRECTORY "/logins"

enum {
    LOCK_MS = 1000
};

struct daemon_search {
    const struct session *session;
    struct process_id top; /* of the caller */
    uid_t uid;
    bool found;
};

/* The session that the caller is in */

/* Skips sessions opened by use_session. Otherwise each sudo would restart the useSession timer. */
static struct list find_candidates(const char *account, int64_t audit_session)
{
    struct list all = {0}, candidates = {0};

    session_read_all(IGNORE_ERROR, &all);
    FOR_EACH (const struct session *session, &all) {
        if (!text_is(session->account, account) || session->audit_session != audit_session || session->inside)
            continue;
        if (session->owns_audit_session || (!session->closed && process_is_running(session->application)))
            list_add(&candidates, session);
    }
    return candidates;
}

/* The latest of the sessions that this process holds open. */
static const struct session *held_by(const struct list *candidates, const struct process *process)
{
    for (size_t i = candidates->count; i-- > 0;)
        if (process_is(process, ((const struct session *)candidates->at[i])->application))
            return candidates->at[i];
    return NULL;
}

/* The process's highest ancestor that has the same audit session id, or the process itself. */
static struct process_id top_of(struct process process)
{
    struct process parent;

    while (process_read_parent(&process, &parent) && parent.audit_session == process.audit_session)
        process = parent;
    return process.id;
}

static void look_for_daemon(const struct process *process, void *context)
{
    struct daemon_search *search = context;

    if (process->audit_session != search->session->audit_session || process_is(process, search->session->application))
        return;

    int64_t uid = process_uid(process->id.pid);
    if (uid < 0 || uid == search->uid)
        return;
    if (!process_is(&(struct process){.id = top_of(*process)}, search->top) && process_is_running(process->id))
        search->found = true;
}

/*
 * Under tmux or setsid, the caller descends from an orphan, `top`. Nothing shows who started that orphan. So the
 * session that owns the audit session counts only if no other user has a process there that could have started the
 * orphan.
 */
static const struct session *adopting_session(struct error *error, const struct list *candidates, struct process_id top,
                                              uid_t uid)
{
    FOR_EACH (const struct session *session, candidates) {
        struct daemon_search search = {.session = session, .top = top, .uid = uid};

        if (!search.session->owns_audit_session)
            continue;
        if (process_visit_all(look_for_daemon, &search) && !search.found)
            return search.session;
        error_set(error, REASON_NO_ROLE,
                  "the caller runs under tmux or setsid, and another user has a process in the session %s",
                  search.session->id);
    }
    return NULL;
}

/*
 * Goes up from the application to the ancestor that holds a session open. All processes on the way must be the
 * account's. A process of root's may be a daemon, such as an sshd that was started by hand. Its logins inherit the
 * audit session id.
 */
static const struct session *search_upwards(struct error *error, const struct list *candidates, struct process process,
                                            uid_t uid)
{
    for (struct process parent; process_read_parent(&process, &parent); process = parent) {
        const struct session *session = held_by(candidates, &parent);

        if (session)
            return session;
        if (parent.audit_session != process.audit_session)
            return adopting_session(error, candidates, process.id, uid);
        if (process_uid(parent.id.pid) != uid)
            return NULL;
    }
    return NULL;
}

const struct session *session_of_application(struct error *error, const char *account, uid_t caller)
{
    const struct passwd *entry = getpwnam(account);
    struct process self, application;

    /* A daemon runs as root too, and its clients are strangers. */
    if (caller == 0 || !entry || entry->pw_uid != caller) {
        error_set(error, REASON_NOT_A_TOKEN, "the caller is root, or does not run as this account");
        return NULL;
    }
    error_set(error, REASON_NOT_A_TOKEN, "the caller is in no recorded session of this account");
    if (!process_read_self(&self))
        return NULL;
    if (!process_read_parent(&self, &application))
        return NULL;

    const struct list candidates = find_candidates(account, application.audit_session);
    return search_upwards(error, &candidates, application, caller);
}

/* A person's newest login: the one whose token has the latest `iat`, for one issuer, `sub` and config. */

/*
 * The names of the files that may hold the newest login for a session. There are none if its claims have no `sub`.
 * Another source of the same issuer gives other claims and roles. So a login through another source counts only if it
 * has the same account and service, and so could reach this session's windows.
 */
static struct list keys_of(const struct session *session)
{
    const json_t *claims = session_claims(IGNORE_ERROR, session);
    const char *issuer = json_text(claims, "iss"), *sub = json_filled_text(claims, "sub");
    const void *by_source[] = {issuer, sub, session->config, session->source};
    const void *by_account[] = {issuer, sub, session->config, session->account, session->service};
    const struct list names[] = {{.at = by_source, .count = COUNT(by_source)},
                                 {.at = by_account, .count = COUNT(by_account)}};
    struct list keys = {0};

    for (size_t i = 0; issuer && sub && i < COUNT(names); i++) {
        const char *key = sha256_hex(IGNORE_ERROR, bytes_pack(&names[i]));

        if (key)
            list_add(&keys, key);
    }
    return keys;
}

/* `*out` stays NULL if there is none from this boot. Fails if there is one that cannot be read. */
static bool read_login(struct error *error, const char *key, struct session **out)
{
    const char *path = xformat(LOGIN_DIRECTORY "/%s", key);
    struct bytes text;

    *out = NULL;
    if (!file_read(error, file_open_safe, path, MAX_FRAME_BYTES, &text))
        return file_is_absent(path);

    struct session *login = session_decode(error, text, path);
    const char *boot_id = process_boot_id();
    if (login && !boot_id)
        return FAIL(error, REASON_UNAVAILABLE, "cannot read this boot's id in /proc");
    if (login && text_is(login->boot_id, boot_id))
        *out = login;
    return login != NULL;
}

/* 0 if the token lacks the claim. */
static double date_of(const struct session *session, const char *claim)
{
    return json_number_value(json_object_get(session_claims(IGNORE_ERROR, session), claim));
}

/* One token may open several logins. Then the last of them counts. */
static bool is_newer(const struct session *session, const struct session *other)
{
    double issued = date_of(session, "iat"), other_issued = date_of(other, "iat");

    if (issued > other_issued || issued < other_issued)
        return issued > other_issued;
    return session->started_ms >= other->started_ms;
}

bool newest_login_save(struct error *error, const struct session *session)
{
    const struct list keys = keys_of(session);
    bool is_saved = true;

    if (keys.count == 0 || session->inside)
        return true;

    int directory = run_directory_open(error, LOGIN_DIRECTORY);
    if (directory < 0)
        return false;

    run_directory_lock(directory, LOCK_MS);
    FOR_EACH (const char *key, &keys) {
        struct session *before;

        read_login(IGNORE_ERROR, key, &before);
        if (!before || is_newer(session, before))
            is_saved = file_replace(directory, key, 0600, session_encode(session), false);
        if (!is_saved)
            break;
    }
    if (!is_saved)
        error_set(error, REASON_UNAVAILABLE, "cannot write in " LOGIN_DIRECTORY ": %s", strerror(errno));
    close(directory);
    return is_saved;
}

const struct session *newest_login(struct error *error, const struct session *session)
{
    const struct list keys = keys_of(session);
    struct session *saved = NULL;

    FOR_EACH (const char *key, &keys) {
        struct session *login;

        if (!read_login(error, key, &login))
            return NULL;
        if (login && (!saved || is_newer(login, saved)))
            saved = login;
    }
    if (saved && session->inside) /* use_session opened this session, so it is not a login itself. */
        return saved;
    if (!saved || !is_newer(saved, session))
        return session;
    if (saved->started_ms < session->started_ms) /* as with an older token, from a second laptop */
        saved->started_ms = session->started_ms;
    return saved;
}

static bool has_expired(const char *key)
{
    const struct block *mark = arena_mark();
    struct session *login;
    bool is_over = true;

    if (read_login(IGNORE_ERROR, key, &login) && login)
        is_over = date_of(login, "exp") * 1000 < (double)clock_wall_ms();

    arena_release(mark);
    return is_over;
}

void newest_login_tidy(const struct list *live_sessions)
{
    DIR *listing = opendir(LOGIN_DIRECTORY);
    struct map *wanted = map_new();

    if (!listing)
        return;
    FOR_EACH (const struct session *session, live_sessions) {
        const struct list keys = keys_of(session);

        FOR_EACH (const char *key, &keys)
            map_put(wanted, key, wanted);
    }
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (*entry->d_name == '.' || map_get(wanted, entry->d_name))
            continue;
        if (flock(dirfd(listing), LOCK_EX | LOCK_NB) != 0)
            continue;
        if (has_expired(entry->d_name))
            unlinkat(dirfd(listing), entry->d_name, 0);
        flock(dirfd(listing), LOCK_UN);
    }
    closedir(listing);
}
