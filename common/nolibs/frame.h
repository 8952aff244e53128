/*
 * A frame is a flat message between two of our processes. It is a run of fields and then the byte FRAME_END. A field
 * is a tag byte, a 4-byte big-endian length, that many bytes and a NUL. Each protocol has its own tags.
 *
 * Numbers are decimal text. A list is its strings one after another, each with its NUL.
 */
#ifndef COMMON_NOLIBS_FRAME_H
#define COMMON_NOLIBS_FRAME_H

#include <stdint.h>

#include "common/nolibs/ascii.h"

/*
 * A program that runs for long, such as an application with the module loaded, starts newer programs after an upgrade.
 * So a tag keeps its number and its meaning for ever, and a reader ignores the tags that it does not know. Each request
 * also has this version, which must change if an older program would misread the reply. Release 0.2.0 speaks version 1,
 * but does not say so.
 */
#define PROTOCOL_VERSION "1"

enum {
    FRAME_TAGS = 48,
    FRAME_END = '?', /* must not be a tag. Otherwise a frame that was cut could look whole. */
    MAX_FRAME_BYTES = 8 * 1024 * 1024,
};

/* A field that is not there has NULL data. */
struct frame {
    struct bytes field[FRAME_TAGS];
};

/* Writes the frame to `out`, and returns its size. With NULL it only measures. */
size_t frame_encode(const struct frame *frame, char *out);

/* False unless the input is exactly one frame. The fields point into the input. */
bool frame_decode(struct bytes input, struct frame *out);

/* 0 if the field is not there. */
int64_t frame_number(const struct frame *frame, unsigned tag);

/* Whether this program speaks the version that another program sent. NULL means that no version was sent. */
bool protocol_is_ours(const char *version);

/* The string of a list that follows `previous`, or the first for NULL. NULL at the end. */
const char *frame_next_string(struct bytes list, const char *previous);

#endif
