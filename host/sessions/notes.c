/* What `refresh` remembers about sessions from one run to the next. */
#include "host/sessions/notes.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/nolibs/frame.h"
#include "common/util/file.h"
#include "host/sessions/store.h"

#define NOTES_NAME "notes"

enum {
    LOCK_MS = 15 * 1000, /* longer than an ending takes */
};

json_t *notes_read(void)
{
    json_t *notes = NULL;
    struct bytes text;

    if (file_read(IGNORE_ERROR, file_open_safe, RUN_DIRECTORY "/" NOTES_NAME, MAX_FRAME_BYTES, &text))
        notes = json_read_object(IGNORE_ERROR, text, REASON_UNAVAILABLE, NOTES_NAME);
    return notes ? notes : json_object();
}

bool notes_write(struct error *error, json_t *notes)
{
    int directory = run_directory_open(error, RUN_DIRECTORY);
    json_t *still_needed = json_object(), *note;
    const char *id;

    if (directory < 0)
        return false;
    json_object_foreach (notes, id, note) {
        if (session_is_recorded(id))
            json_object_set(still_needed, id, note);
    }

    bool is_written = file_replace(directory, NOTES_NAME, 0600, bytes_of(json_show(still_needed)), false);
    if (!is_written)
        error_set(error, REASON_UNAVAILABLE, "cannot write " RUN_DIRECTORY "/" NOTES_NAME ": %s", strerror(errno));
    close(directory);
    return is_written;
}

struct note notes_get(const json_t *notes, const struct session *session)
{
    const json_t *note = json_object_get(notes, session->id);

    if (!note)
        return (struct note){.max_session = session->max_session};
    return (struct note){
        .warned_ms = json_integer_value(json_object_get(note, "warnedAfterBootMs")),
        .warned_of = (enum ending_kind)json_integer_value(json_object_get(note, "warnedOf")),
        .was_hung_up = json_is_true(json_object_get(note, "hungUp")),
        .max_session = json_integer_value(json_object_get(note, "maxSession")),
    };
}

void notes_set(json_t *notes, const struct session *session, struct note note)
{
    json_object_set_new(notes, session->id,
                        json_pack("{sI si sb sI}", "warnedAfterBootMs", (json_int_t)note.warned_ms, "warnedOf",
                                  (int)note.warned_of, "hungUp", note.was_hung_up, "maxSession",
                                  (json_int_t)note.max_session));
}

/* The lock is on a directory, so it needs no space on a full /run. */
int notes_lock(void)
{
    int lock = open(SESSION_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (lock >= 0)
        run_directory_lock(lock, LOCK_MS);
    return lock;
}

void notes_unlock(int lock)
{
    if (lock >= 0)
        close(lock);
}
