/* A frame is a flat message between two of our processes. */
#include "common/nolibs/frame.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIELD_HEADER_BYTES = 1 + sizeof(uint32_t)
};

size_t frame_encode(const struct frame *frame, char *out)
{
    size_t at = 0;

    for (int tag = 0; tag < FRAME_TAGS; tag++) {
        const struct bytes field = frame->field[tag];
        uint32_t size = htonl((uint32_t)field.size);

        if (!field.data)
            continue;
        if (out) {
            out[at] = (char)tag;
            memcpy(out + at + 1, &size, sizeof(size));
            memcpy(out + at + FIELD_HEADER_BYTES, field.data, field.size);
            out[at + FIELD_HEADER_BYTES + field.size] = '\0';
        }
        at += FIELD_HEADER_BYTES + field.size + 1;
    }
    if (out)
        out[at] = FRAME_END;
    return at + 1;
}

bool frame_decode(struct bytes input, struct frame *out)
{
    size_t at = 0;

    *out = (struct frame){0};
    while (input.size - at > FIELD_HEADER_BYTES) {
        unsigned char tag = (unsigned char)input.data[at];
        uint32_t size;

        memcpy(&size, input.data + at + 1, sizeof(size));
        size = ntohl(size);
        at += FIELD_HEADER_BYTES;
        if (tag >= FRAME_TAGS || out->field[tag].data)
            return false;
        if (size >= input.size - at || input.data[at + size] != '\0')
            return false;
        out->field[tag] = (struct bytes){.data = input.data + at, .size = size};
        at += size + 1;
    }
    return input.size - at == 1 && input.data[at] == FRAME_END;
}

int64_t frame_number(const struct frame *frame, unsigned tag)
{
    if (!frame->field[tag].data)
        return 0;
    return strtoll(frame->field[tag].data, NULL, 10);
}

bool protocol_is_ours(const char *version)
{
    return text_is(version ? version : "1", PROTOCOL_VERSION);
}

const char *frame_next_string(struct bytes list, const char *previous)
{
    size_t at = 0;

    if (previous)
        at = (size_t)(previous - list.data) + strlen(previous) + 1;
    if (at >= list.size)
        return NULL;
    return list.data + at;
}
