/* Runs of bytes: buffers, reading and writing, base64, and making frames. */
#ifndef COMMON_UTIL_BYTES_H
#define COMMON_UTIL_BYTES_H

#include "common/nolibs/frame.h"
#include "common/util/error.h"
#include "common/util/list.h"

/* Without a UTF-8 byte-order mark at the start, as Windows programs write one. */
struct bytes bytes_without_bom(struct bytes bytes);

/* Strings one after another, each with its NUL; and back. */
struct bytes bytes_pack(const struct list *strings);
struct list bytes_unpack(struct bytes packed);

/* Bytes that grow. All zeroes is the empty buffer. */
struct buffer {
    char *data;
    size_t size, capacity;
};

void buffer_add(struct buffer *buffer, const void *data, size_t size);
struct bytes buffer_bytes(const struct buffer *buffer);

/* Reads to the end of `fd`. On failure it sets errno, to EFBIG past `limit`. */
bool bytes_read(int fd, size_t limit, struct bytes *out);

/* Writes all, or sets errno. */
bool bytes_write(int fd, struct bytes bytes);

/* Takes either alphabet, with or without padding and line breaks. */
bool base64_decode(const char *text, size_t size, struct bytes *out);

/* Takes only what base64url_encode() makes, so each run of bytes has one spelling. */
bool base64url_decode(struct bytes text, struct bytes *out);

const char *base64_encode(struct bytes bytes);
const char *base64url_encode(struct bytes bytes);

/* This many random bytes, at most 256, as base64url. */
const char *base64url_random(size_t size);

/* These add to common/nolibs/frame.h what needs memory. */
struct bytes frame_bytes(const struct frame *frame);

void frame_set_number(struct frame *frame, unsigned tag, int64_t number);
void frame_set_flag(struct frame *frame, unsigned tag, bool flag);

#endif
