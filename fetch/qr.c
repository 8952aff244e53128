/* Draws a link as a QR code for a terminal. A reply without a body means that there is no picture. */
#include "fetch/fetch.h"

#ifdef HAVE_QRENCODE

#include <qrencode.h>
#include <string.h>

enum {
    MARGIN = 2,
    MAX_WIDTH = 33, /* version 4: with the link under it, the picture still fits 24 lines */
};

static bool is_light(const QRcode *code, int x, int y)
{
    return x < 0 || y < 0 || x >= code->width || y >= code->width || !(code->data[y * code->width + x] & 1);
}

void fetch_qr(struct deadline deadline, const struct frame *request, struct frame *reply)
{
    /* A character is two modules high, and ink is light, as on a dark terminal. */
    static const char *const cells[2][2] = {{" ", "\u2584"}, {"\u2580", "\u2588"}};
    const char *link = request->field[HELPER_BODY].data;
    QRcode *code = link ? QRcode_encodeString(link, 0, QR_ECLEVEL_L, QR_MODE_8, 1) : NULL;
    struct buffer picture = {0};

    (void)deadline;
    if (code && code->width <= MAX_WIDTH) {
        for (int y = -MARGIN; y < code->width + MARGIN; y += 2) {
            for (int x = -MARGIN; x < code->width + MARGIN; x++) {
                const char *cell = cells[is_light(code, x, y)][is_light(code, x, y + 1)];

                buffer_add(&picture, cell, strlen(cell));
            }
            buffer_add(&picture, "\n", 1);
        }
        reply->field[HELPER_BODY] = buffer_bytes(&picture);
    }
    QRcode_free(code);
}

#else

void fetch_qr(struct deadline deadline, const struct frame *request, struct frame *reply)
{
    (void)deadline;
    (void)request;
    (void)reply;
}

#endif
