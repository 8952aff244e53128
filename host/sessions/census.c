/* What is left of a session after its logout. */
#include "host/sessions/census.h"

#include <inttypes.h>

const char *session_kind_name(enum session_kind kind)
{
    static const char *const names[] = {[SESSION_OPEN] = "open", [SESSION_SHELL] = "shell", [SESSION_JOB] = "job"};

    return names[kind];
}

static void count_process(const struct process *process, void *context)
{
    struct map *by_audit_session = context;

    if (process->audit_session == NO_AUDIT_SESSION)
        return;

    const char *key = xformat("%" PRId64, process->audit_session);
    struct leftovers *found = (struct leftovers *)map_get(by_audit_session, key);
    if (!found) {
        found = xalloc(sizeof(*found));
        map_put(by_audit_session, key, found);
    }
    if (process->terminal) {
        const char *terminal = xformat("%" PRId64, (int64_t)process->terminal);

        if (process_leads_sudo_terminal(process))
            list_add(&found->sudo_terminals, terminal);
        else
            list_add(&found->terminals, terminal);
    }
    found->has_mosh_server |= process_is_mosh_server(process);
    found->has_sudo |= process_is_sudo(process);
}

const struct leftovers *census_find(struct census *census, const struct session *session)
{
    static const struct leftovers unseen;

    if (!session->owns_audit_session)
        return NULL;
    if (!census->by_audit_session) {
        census->by_audit_session = map_new();
        census->is_complete = process_visit_all(count_process, census->by_audit_session);
    }

    const struct leftovers *found = map_get(census->by_audit_session, xformat("%" PRId64, session->audit_session));
    if (found || census->is_complete)
        return found;
    return &unseen;
}

enum session_kind census_kind(struct census *census, const struct session *session, bool was_hung_up)
{
    if (!session->closed && process_is_running(session->application))
        return SESSION_OPEN;

    const struct leftovers *leftovers = census_find(census, session);
    if (!leftovers)
        return SESSION_JOB;
    if (leftovers->has_mosh_server && !was_hung_up)
        return SESSION_OPEN;
    FOR_EACH (const char *terminal, &leftovers->terminals)
        if (!list_has(&leftovers->sudo_terminals, terminal))
            return SESSION_SHELL;
    return SESSION_JOB;
}
