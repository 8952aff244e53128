/* Ending sessions, or a part of each, and warning them first. */
#include "host/sessions/end.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "common/util/text.h"
#include "host/sessions/store.h"

enum {
    DELIVERY_MS = 300, /* for sshd to pass the message on */
    GRACE_MS = 1500,   /* after each signal: for an editor to save, and for the application to close its PAM session */
    KILL_MS = 2000,
    POLL_MS = 20,
    MAX_MESSAGE_BYTES = 400,
    MAX_SEARCHES = 20,
};

/* A process that an ending is about. */
struct member {
    struct process process;
    const struct ending *ending;
};

struct members {
    struct list all;      /* of struct member: all that have ever been found */
    struct member latest; /* that the last search found; all zeroes if none */
    struct process self;  /* which is never a member */
    struct map *endings_by_audit_session, *by_pid;
};

typedef void member_action(const struct member *member, void *context);

struct member_search {
    struct members *members;
    member_action *action;
    void *context;
};

struct notices {
    struct map *told_terminals;
    bool has_told;
};

/*
 * Finding the members. A session that owns its audit session has every process with that id. Any other session has its
 * application and the application's descendants. For END_SUDO, each sudo and su counts as an application.
 */

static bool ending_is_warning(const struct ending *ending)
{
    return ending->in_seconds > 0;
}

static const char *key_of(int64_t number)
{
    return xformat("%" PRId64, number);
}

static void add_member(struct members *members, struct member member)
{
    const struct member *copy = XCOPY(member);

    map_put(members->by_pid, key_of(member.process.id.pid), copy);
    list_add(&members->all, copy);
}

/*
 * Takes a list of struct ending. Until the first search, the only members are the applications. A warning about a sudo
 * goes to all processes of the person's login, because the sudo may have no terminal.
 */
static struct members members_of(const struct list *endings)
{
    struct members members = {.endings_by_audit_session = map_new(), .by_pid = map_new()};

    process_read_self(&members.self);
    FOR_EACH (const struct ending *ending, endings) {
        const struct session *session = ending->session;
        const char *key = key_of(session->audit_session);
        bool stands_for_login = ending_is_warning(ending) && ending->is_in_own_login;

        if (session->owns_audit_session || (stands_for_login && !map_get(members.endings_by_audit_session, key)))
            map_put(members.endings_by_audit_session, key, ending);
        if (ending->kind != END_SUDO && !session->closed && process_is_running(session->application))
            add_member(&members, (struct member){.process.id = session->application, .ending = ending});
    }
    return members;
}

static bool member_is_application(const struct member *member)
{
    if (member->ending->kind == END_SUDO)
        return process_is_sudo(&member->process);
    return process_is(&member->process, member->ending->session->application);
}

static bool goes_by_parents(const struct ending *ending)
{
    return ending->kind == END_SUDO || !ending->session->owns_audit_session;
}

static const struct ending *find_ending(const struct members *members, const struct process *process)
{
    const struct ending *ending = map_get(members->endings_by_audit_session, key_of(process->audit_session));
    const struct member *parent = map_get(members->by_pid, key_of(process->parent));

    if (ending && (ending->kind != END_SUDO || ending_is_warning(ending) || process_is_sudo(process)))
        return ending;
    /* The member was there before this process was read, and is there still. So that pid was the member's. */
    if (parent && goes_by_parents(parent->ending) && process_is_running(parent->process.id))
        return parent->ending;
    return NULL;
}

static void visit(const struct process *process, void *context)
{
    const struct member_search *search = context;
    struct members *members = search->members;
    const struct member *known = map_get(members->by_pid, key_of(process->id.pid));
    bool is_known = known && process_is(process, known->process.id);
    struct member member = {.process = *process};

    if (is_known)
        member.ending = known->ending;
    else
        member.ending = find_ending(members, process);
    if (!member.ending || process_is(process, members->self.id))
        return;
    if (!is_known)
        add_member(members, member);
    members->latest = member;
    search->action(&member, search->context);
}

/* Calls `action` for each member that runs now. Returns whether it found one, or may have missed one. */
static bool members_search(struct members *members, member_action *action, void *context)
{
    members->latest = (struct member){0};

    bool saw_all =
        process_visit_all(visit, &(struct member_search){.members = members, .action = action, .context = context});
    return !saw_all || members->latest.ending;
}

/*
 * Searches until no new member is found. One search is not enough: a child may be listed before its parent, and a
 * member may fork just before it is stopped.
 */
static void members_search_all(struct members *members, member_action *action, void *context)
{
    size_t known;
    int searches = 0;

    members_search(members, action, context);
    do {
        known = members->all.count;
        members_search(members, action, context);
    } while (members->all.count > known && ++searches < MAX_SEARCHES);
}

const char *ending_event(enum ending_kind kind)
{
    static const char *const events[] = {
        [END_SESSION] = "ended", [END_CONNECTION] = "hung-up", [END_SUDO] = "sudo-ended"};

    return events[kind];
}

/* Telling */

static const char *notice_of(const struct ending *ending)
{
    static const char *const subjects[] = {
        [END_SESSION] = "this session ends", [END_CONNECTION] = "this connection ends", [END_SUDO] = "sudo and su end"};
    const char *subject = subjects[ending->kind], *when = "now";

    if (session_is_sudo_or_su(ending->session))
        subject = xformat("your %s session ends", ending->session->service);
    if (ending_is_warning(ending))
        when = xformat("in %" PRId64 " minutes, at %s", ending->in_seconds / 60,
                       date_format(clock_wall_ms() / 1000 + ending->in_seconds));
    return xformat("%s %s, because %s", subject, when, text_escape(ending->message, "", MAX_MESSAGE_BYTES));
}

/* It never waits, because the user may have stopped the terminal's output. */
static void tell_terminal(const struct member *member, void *context)
{
    struct notices *notices = context;
    const char *number = key_of((int64_t)member->process.terminal);

    if (process_leads_sudo_terminal(&member->process)) /* sudo would show the notice a second time */
        map_put(notices->told_terminals, number, number);
    if (map_get(notices->told_terminals, number))
        return;

    const char *path = process_terminal_path(&member->process);
    if (!path)
        return;
    map_put(notices->told_terminals, number, path);

    int fd = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return;
    notices->has_told |= bytes_write(fd, bytes_of(xformat("\r\npam_k8s_oidc: %s\r\n", notice_of(member->ending))));
    close(fd);
}

/* Writes to the log and to the terminals. Returns the members. */
static struct members announce(const struct list *endings)
{
    struct members members = members_of(endings);
    struct notices notices = {.told_terminals = map_new()};

    FOR_EACH (const struct ending *ending, endings) {
        const char *event = ending_event(ending->kind), *detail = ending->detail;

        if (ending_is_warning(ending)) {
            event = "will-end";
            detail = notice_of(ending);
        }

        struct log_line line = session_log_line(ending->session, event);
        log_line_add(&line, "reason", ending->reason, LOG_SHORT);
        log_line_add_detail(&line, detail);
        session_log(line);
    }
    members_search_all(&members, tell_terminal, &notices);
    if (notices.has_told)
        clock_sleep_ms(DELIVERY_MS);
    return members;
}

void session_warn_all(const struct list *endings)
{
    if (endings->count)
        announce(endings);
}

/* Ending */

static void wait_for(const struct list *members)
{
    const int64_t end_ms = clock_steady_ms() + GRACE_MS;

    FOR_EACH (const struct member *member, members)
        while (clock_steady_ms() < end_ms && process_is_running(member->process.id))
            clock_sleep_ms(POLL_MS);
}

/*
 * A member that is tracked only by its parent gets no time to end, because it could leave an orphan that nothing links
 * to the session. Inside the person's own login there is no such risk: the orphan keeps the login's audit session id.
 */
static bool tracked_by_parent_only(const struct member *member)
{
    const struct ending *ending = member->ending;

    if (member_is_application(member) || ending->session->owns_audit_session)
        return false;
    return !ending->session->inside_is_owner && !ending->is_in_own_login;
}

static void stop_if_tracked_by_parent_only(const struct member *member, void *context)
{
    (void)context;
    if (tracked_by_parent_only(member))
        process_signal(member->process.id, SIGSTOP);
}

static void send_signal(const struct member *member, void *number)
{
    process_signal(member->process.id, *(const int *)number);
}

/*
 * Children come first: when a parent ends, the kernel wakes its stopped children. The application is spared. It ends
 * once its child has, and closes its PAM session.
 */
static void ask_to_end(const struct list *members, int number)
{
    for (size_t i = members->count; i-- > 0;) {
        const struct member *member = members->at[i];

        if (tracked_by_parent_only(member))
            process_signal(member->process.id, SIGKILL);
        else if (!member_is_application(member))
            process_signal(member->process.id, number);
        process_signal(member->process.id, SIGCONT);
    }
    wait_for(members);
}

static bool fail_for(struct error *error, const struct member *member)
{
    error_set(error, REASON_UNAVAILABLE, "the process %" PRId64 " of the session %s has not ended",
              member->process.id.pid, member->ending->session->id);
    return ADVISE(error, "it may be waiting for a disk, or this command may lack CAP_KILL");
}

static bool end_members(struct error *error, struct members *members)
{
    /* Once a parent is killed, nothing shows whose its children were. So all are stopped and found first. */
    members_search_all(members, stop_if_tracked_by_parent_only, NULL);
    /* An editor saves its text on SIGHUP. A second signal during that makes it drop the text. */
    ask_to_end(&members->all, SIGHUP);
    ask_to_end(&members->all, SIGTERM);
    members_search_all(members, send_signal, &(int){SIGSTOP});
    for (const int64_t end_ms = clock_steady_ms() + KILL_MS; clock_steady_ms() < end_ms; clock_sleep_ms(POLL_MS))
        if (!members_search(members, send_signal, &(int){SIGKILL}))
            return true;
    if (!members->latest.ending)
        return FAIL(error, REASON_UNAVAILABLE, "cannot tell whether all processes have ended; try again");
    return fail_for(error, &members->latest);
}

/* Hanging up */

/* sshd's child holds the socket. At a console, the child of login is the shell. */
static bool is_connection(const struct member *member, const struct members *members)
{
    const struct member *parent = map_get(members->by_pid, key_of(member->process.parent));

    if (process_is_mosh_server(&member->process))
        return true;
    return parent && parent->ending == member->ending && member_is_application(parent);
}

static void signal_each(const struct list *members, int number)
{
    FOR_EACH (const struct member *member, members)
        send_signal(member, &number);
}

/* The kernel then hangs up the terminal, and the shell decides which of its jobs go on. */
static bool hang_up(struct error *error, const struct members *members)
{
    struct list connections = {0}, applications = {0}, all = {0};

    FOR_EACH (const struct member *member, &members->all) {
        if (member_is_application(member)) {
            list_add(&applications, member);
        } else if (is_connection(member, members)) {
            list_add(&connections, member);
            if (process_is_mosh_server(&member->process))
                process_signal(member->process.id, SIGTERM);
            else
                process_signal(member->process.id, SIGHUP);
        }
    }
    signal_each(&connections, SIGCONT);
    wait_for(&connections);
    signal_each(&connections, SIGKILL);
    wait_for(&applications);
    signal_each(&applications, SIGKILL);

    list_extend(&all, &connections);
    list_extend(&all, &applications);
    wait_for(&all);
    FOR_EACH (const struct member *member, &all)
        if (process_is_running(member->process.id))
            return fail_for(error, member);
    return true;
}

bool session_end_all(struct error *error, const struct list *endings)
{
    struct list to_end = {0}, to_hang_up = {0};
    sigset_t all, before;
    bool is_done = true;

    if (endings->count == 0)
        return true;
    FOR_EACH (const struct ending *ending, endings) {
        if (ending->kind == END_CONNECTION)
            list_add(&to_hang_up, ending);
        else
            list_add(&to_end, ending);
    }

    /* This process may be in one of the sessions. It must finish, or it would leave processes stopped. */
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    if (to_end.count) {
        struct members members = announce(&to_end);

        is_done = end_members(error, &members);
    }
    if (to_hang_up.count) {
        const struct members members = announce(&to_hang_up);

        is_done &= hang_up(error, &members);
    }
    session_read_live(IGNORE_ERROR, &(struct census){0}, &(struct list){0}); /* removes their records */
    sigprocmask(SIG_SETMASK, &before, NULL);
    return is_done;
}
