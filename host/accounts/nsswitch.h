/*
 * Asking the sources in /etc/nsswitch.conf one by one. getpwnam() and the like report only how the last source
 * answered, so to them a directory that is down looks like one that does not have the name.
 */
#ifndef HOST_ACCOUNTS_NSSWITCH_H
#define HOST_ACCOUNTS_NSSWITCH_H

#include <sys/types.h>

#include "common/nolibs/nsswitch_line.h"
#include "common/util/error.h"
#include "common/util/list.h"

/* The sources on the line of a database, such as "passwd", in the text of that file. */
struct list nsswitch_parse(const char *text, const char *database);

/* The same from the file itself. */
bool nsswitch_sources(struct error *error, const char *database, struct list *out);

/*
 * Whether the database's line has an action that stops the search for an unknown name before it reaches our NSS module.
 */
bool nsswitch_returns_early(const char *database);

/* Whether the library of a passwd source can be loaded. */
bool nsswitch_is_installed(const char *source);

/*
 * Sets `*holder` to an account with this name or this uid, or NULL. Fails as `unavailable` if a source that is set up
 * does not answer.
 */
bool nsswitch_find_account(struct error *error, const char *name, uid_t uid, const char **holder);

/* Whether every source of groups answers when it is asked for this group. "Not found" is an answer. */
bool nsswitch_groups_answer(const char *name);

#endif
