/* The input is what came down the pipe between two of our processes. */
#include "common/util/bytes.h"

#include <string.h>

#include "tests/fuzz/fuzz.h"

static bool same_bytes(struct bytes a, struct bytes b)
{
    return a.data && b.data ? a.size == b.size && memcmp(a.data, b.data, a.size) == 0 : a.data == b.data;
}

static bool survives_encoding(const struct frame *frame, size_t size)
{
    const struct bytes encoded = frame_bytes(frame);
    struct frame again;

    if (encoded.size != size || !frame_decode(encoded, &again))
        return false;
    for (size_t tag = 0; tag < FRAME_TAGS; tag++)
        if (!same_bytes(frame->field[tag], again.field[tag]))
            return false;
    return true;
}

bool fuzz_frame(struct error *error, struct bytes input)
{
    struct frame frame, scratch;

    if (!frame_decode(input, &frame))
        return FAIL(error, REASON_UNAVAILABLE, "not a frame");
    EXPECT(survives_encoding(&frame, input.size));
    /* A process that dies in mid-reply, or says more, has not replied. */
    EXPECT(!frame_decode((struct bytes){input.data, input.size / 2}, &scratch));
    EXPECT(!frame_decode((struct bytes){input.data, input.size - 1}, &scratch));
    EXPECT(!frame_decode((struct bytes){input.data, input.size + 1}, &scratch));

    for (unsigned tag = 0; tag < FRAME_TAGS; tag++) {
        const struct bytes field = frame.field[tag];
        const struct list strings = bytes_unpack(field);

        EXPECT(field.data ? field.data[field.size] == '\0' : frame_number(&frame, tag) == 0);
        EXPECT(!field.data || memcmp(bytes_pack(&strings).data, field.data, field.size) == 0);
    }
    return true;
}
