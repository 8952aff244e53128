/*
 * What `refresh` remembers about sessions from one run to the next. It is one file beside the records, because a logout
 * writes a record anew. Whoever changes it, or ends a session, holds the lock. So no ending is announced twice.
 */
#ifndef HOST_SESSIONS_NOTES_H
#define HOST_SESSIONS_NOTES_H

#include "host/sessions/end.h"

struct note {
    int64_t warned_ms; /* when its terminals were told, on clock_boot_ms(); or 0 */
    enum ending_kind warned_of;
    bool was_hung_up;
    int64_t max_session; /* seconds, by the last config that could be read; 0 is no limit */
};

/* All notes, by the sessions' ids. A file that is missing or damaged has none. */
json_t *notes_read(void);
bool notes_write(struct error *error, json_t *notes);

/* Without a note, what the session's record says. */
struct note notes_get(const json_t *notes, const struct session *session);
void notes_set(json_t *notes, const struct session *session, struct note note);

/* Returns what notes_unlock() takes. After some seconds it goes on without the lock, so that nothing holds up a ban. */
int notes_lock(void);
void notes_unlock(int lock);

#endif
