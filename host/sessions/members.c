#include "host/sessions/members.h"

#include <inttypes.h>

enum {
    MAX_SEARCHES = 20
};

struct search {
    struct members *members;
    member_action *action;
    void *context;
};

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

struct members members_of(const struct list *endings)
{
    struct members members = {.endings_by_audit_session = map_new(), .by_pid = map_new()};

    process_read_self(&members.self);
    for (size_t i = 0; i < endings->count; i++) {
        const struct ending *ending = endings->at[i];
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

bool member_is_application(const struct member *member)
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
    const struct search *search = context;
    struct members *members = search->members;
    const struct member *known = map_get(members->by_pid, key_of(process->id.pid));
    bool is_known = known && process_is(process, known->process.id);
    const struct member member = {.process = *process,
                                  .ending = is_known ? known->ending : find_ending(members, process)};

    if (!member.ending || process_is(process, members->self.id))
        return;
    if (!is_known)
        add_member(members, member);
    members->latest = member;
    search->action(&member, search->context);
}

bool members_search(struct members *members, member_action *action, void *context)
{
    members->latest = (struct member){0};

    bool saw_all = process_visit_all(visit, &(struct search){.members = members, .action = action, .context = context});
    return !saw_all || members->latest.ending;
}

/*
 * A child may be listed before its parent. And the first search proves nothing: a member may fork after the listing,
 * just before it is stopped.
 */
void members_search_all(struct members *members, member_action *action, void *context)
{
    size_t known;
    int searches = 0;

    members_search(members, action, context);
    do {
        known = members->all.count;
        members_search(members, action, context);
    } while (members->all.count > known && ++searches < MAX_SEARCHES);
}
