#include "common/util/fields.h"

#include <inttypes.h>
#include <unistd.h>

#include "common/util/text.h"

struct bytes frame_bytes(const struct frame *frame)
{
    char *out = xalloc(frame_encode(frame, NULL) + 1);

    return (struct bytes){out, frame_encode(frame, out)};
}

void frame_set_number(struct frame *frame, unsigned tag, int64_t number)
{
    frame->field[tag] = bytes_of(xformat("%" PRId64, number));
}

void frame_set_flag(struct frame *frame, unsigned tag, bool flag)
{
    frame->field[tag] = bytes_of(flag ? "" : NULL);
}

bool frame_read_request(struct frame *out)
{
    struct bytes input;

    return bytes_read(STDIN_FILENO, MAX_FRAME_BYTES, &input) && frame_decode(input, out);
}

bool frame_collect(struct error *error, const char *name, struct subprocess *process, const struct frame *request,
                   struct frame *out)
{
    struct subprocess_failure room;
    const char *failure = subprocess_collect(process, request ? frame_bytes(request) : bytes_of(NULL), &room);

    if (!failure && !frame_decode((struct bytes){text_slice(process->output, process->size), process->size}, out))
        failure = "ended without a complete reply";
    subprocess_end(process);
    return !failure || FAIL(error, REASON_UNAVAILABLE, "%s %s", name, failure);
}
