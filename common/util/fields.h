/* Frames for our programs, which can allocate. */
#ifndef COMMON_UTIL_FIELDS_H
#define COMMON_UTIL_FIELDS_H

#include "common/nolibs/frame.h"
#include "common/nolibs/subprocess.h"
#include "common/util/bytes.h"
#include "common/util/error.h"

struct bytes frame_bytes(const struct frame *frame);

void frame_set_number(struct frame *frame, unsigned tag, int64_t number);
void frame_set_flag(struct frame *frame, unsigned tag, bool flag);

/* Reads the request on standard input. False if it is not one whole frame. */
bool frame_read_request(struct frame *out);

/* Sends the request, which may be NULL, to a process that has started. Takes its one frame, and ends it. */
bool frame_collect(struct error *error, const char *name, struct subprocess *process, const struct frame *request,
                   struct frame *out);

#endif
