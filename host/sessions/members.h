/*
 * Finding the processes that an ending is about. A session that owns its audit session has every process with that id.
 * Any other has its application and that one's descendants. For END_SUDO, each sudo and su stands for an application.
 */
#ifndef HOST_SESSIONS_MEMBERS_H
#define HOST_SESSIONS_MEMBERS_H

#include "host/sessions/end.h"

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

/*
 * For a list of struct ending. It has only their applications until the first search. The warning about a sudo is for
 * all processes of the person's login, since that sudo may have no terminal.
 */
struct members members_of(const struct list *endings);

typedef void member_action(const struct member *member, void *context);

/* Calls `action` for each member that runs now. Returns whether it found one, or may have missed one. */
bool members_search(struct members *members, member_action *action, void *context);

/* The same again and again, until it finds no new member. */
void members_search_all(struct members *members, member_action *action, void *context);

bool member_is_application(const struct member *member);

#endif
