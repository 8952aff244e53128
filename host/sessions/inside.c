#include "host/sessions/inside.h"

#include <pwd.h>

#include "host/sessions/store.h"

/* A session that another stood in for is left out, or each sudo could pass on a new lease of useSession. */
static struct list find_candidates(const char *account, int64_t audit_session)
{
    struct list all = {0}, candidates = {0};

    session_read_all(IGNORE_ERROR, &all);
    for (size_t i = 0; i < all.count; i++) {
        const struct session *session = all.at[i];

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

struct daemon_search {
    const struct session *session;
    struct process_id top; /* of the caller */
    uid_t uid;
    bool found;
};

static void look_for_daemon(const struct process *process, void *context)
{
    struct daemon_search *search = context;

    if (process->audit_session != search->session->audit_session || process_is(process, search->session->application))
        return;

    int64_t uid = process_uid(process->id.pid);
    if (uid < 0 || uid == search->uid)
        return;
    if (!process_is(&(struct process){top_of(*process)}, search->top) && process_is_running(process->id))
        search->found = true;
}

/*
 * Under tmux or setsid, the caller descends from an orphan, `top`, and nothing shows who started that. So the session
 * that owns its audit session counts, but only while another user has no process there that could have started it.
 */
static const struct session *adopting_session(struct error *error, const struct list *candidates, struct process_id top,
                                              uid_t uid)
{
    for (size_t i = 0; i < candidates->count; i++) {
        struct daemon_search search = {candidates->at[i], top, uid};

        if (!search.session->owns_audit_session)
            continue;
        if (process_visit_all(look_for_daemon, &search) && !search.found)
            return search.session;
        error_set(error, REASON_NO_ROLE,
                  "the caller is detached from the session %s, which has a process of another user",
                  search.session->id);
    }
    return NULL;
}

/*
 * Goes up from the application, to the one that holds a session open. All processes on the way must be the account's.
 * One of root's is a daemon, such as an sshd that was started by hand: its logins inherit the audit session id.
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
    if (!process_read_self(&self) || !process_read_parent(&self, &application))
        return NULL;

    const struct list candidates = find_candidates(account, application.audit_session);
    return search_upwards(error, &candidates, application, caller);
}
