/* Runs of bytes: buffers, reading and writing, base64, and making frames. */
#include "common/util/bytes.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/nolibs/frame.h"

enum {
    READ_SIZE = 4096
};

struct bytes bytes_without_bom(struct bytes bytes)
{
    if (bytes.size < 3 || memcmp(bytes.data, "\xef\xbb\xbf", 3) != 0)
        return bytes;
    return (struct bytes){.data = bytes.data + 3, .size = bytes.size - 3};
}

struct bytes bytes_pack(const struct list *strings)
{
    struct buffer buffer = {0};

    FOR_EACH (const char *text, strings)
        buffer_add(&buffer, text, strlen(text) + 1);
    return buffer_bytes(&buffer);
}

struct list bytes_unpack(struct bytes packed)
{
    struct list strings = {0};

    for (const char *text = frame_next_string(packed, NULL); text; text = frame_next_string(packed, text))
        list_add(&strings, text);
    return strings;
}

/* Makes room for `more` bytes and a NUL. */
static void reserve(struct buffer *buffer, size_t more)
{
    if (buffer->capacity - buffer->size > more)
        return;
    buffer->capacity = buffer->size * 2 + more + 1;
    buffer->data = memcpy(xalloc(buffer->capacity), buffer_bytes(buffer).data, buffer->size);
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    reserve(buffer, size);
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
}

struct bytes buffer_bytes(const struct buffer *buffer)
{
    return (struct bytes){.data = buffer->data ? buffer->data : "", .size = buffer->size};
}

bool bytes_read(int fd, size_t limit, struct bytes *out)
{
    struct buffer buffer = {0};

    while (buffer.size <= limit) {
        if (buffer.capacity - buffer.size <= 1)
            reserve(&buffer, READ_SIZE);

        ssize_t got = read(fd, buffer.data + buffer.size, buffer.capacity - buffer.size - 1);
        if (got == 0) {
            *out = buffer_bytes(&buffer);
            return true;
        }
        if (got > 0)
            buffer.size += (size_t)got;
        else if (errno != EINTR)
            return false;
    }
    errno = EFBIG;
    return false;
}

bool bytes_write(int fd, struct bytes bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t wrote = write(fd, bytes.data + done, bytes.size - done);

        if (wrote < 0 && errno != EINTR)
            return false;
        if (wrote > 0)
            done += (size_t)wrote;
    }
    return true;
}

/* Turns a digit of base64url into the same digit of base64. */
static unsigned char standard_digit(unsigned char digit)
{
    if (digit == '-')
        return '+';
    if (digit == '_')
        return '/';
    return digit;
}

bool base64_decode(const char *text, size_t size, struct bytes *out)
{
    unsigned char *padded = xalloc(size + 4), *data = xalloc(size + 4);
    size_t digits = 0;
    bool ended = false;

    for (size_t i = 0; i < size; i++) {
        unsigned char c = (unsigned char)text[i];

        if (c == ' ' || c == '\t' || c == '\r' || c == '\n')
            continue;
        if (c == '=')
            ended = true;
        else if (ended)
            return false;
        else
            padded[digits++] = standard_digit(c);
    }

    size_t total = (digits + 3) / 4 * 4;
    memset(padded + digits, '=', total - digits);
    if (digits % 4 == 1 || EVP_DecodeBlock(data, padded, (int)total) != (int)(total / 4 * 3))
        return false;
    *out = (struct bytes){.data = (char *)data, .size = digits * 3 / 4};
    data[out->size] = '\0';
    return true;
}

const char *base64_encode(struct bytes bytes)
{
    char *text = xalloc((bytes.size + 2) / 3 * 4 + 1);

    EVP_EncodeBlock((unsigned char *)text, (const unsigned char *)bytes.data, (int)bytes.size);
    return text;
}

const char *base64url_encode(struct bytes bytes)
{
    char *text = (char *)base64_encode(bytes);

    text[strcspn(text, "=")] = '\0';
    for (char *c = text; (c = strpbrk(c, "+/")); c++)
        *c = *c == '+' ? '-' : '_';
    return text;
}

bool base64url_decode(struct bytes text, struct bytes *out)
{
    if (!base64_decode(text.data, text.size, out))
        return false;

    const char *again = base64url_encode(*out);
    return strlen(again) == text.size && memcmp(again, text.data, text.size) == 0;
}

const char *base64url_random(size_t size)
{
    char *random = xalloc(size);

    if (getentropy(random, size) != 0)
        abort(); /* only a kernel without getrandom() refuses */
    return base64url_encode((struct bytes){.data = random, .size = size});
}

struct bytes frame_bytes(const struct frame *frame)
{
    char *out = xalloc(frame_encode(frame, NULL) + 1);

    return (struct bytes){.data = out, .size = frame_encode(frame, out)};
}

void frame_set_number(struct frame *frame, unsigned tag, int64_t number)
{
    frame->field[tag] = bytes_of(xformat("%" PRId64, number));
}

void frame_set_flag(struct frame *frame, unsigned tag, bool flag)
{
    frame->field[tag] = bytes_of(flag ? "" : NULL);
}
