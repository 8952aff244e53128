#include "common/util/bytes.h"
#include "tests/unit/unit.h"

#define BYTES(literal) literal, sizeof(literal) - 1

TEST(frame_has_its_documented_bytes)
{
    struct frame frame = {{[1] = {BYTES("a\0?")}, [2] = {BYTES("")}}};
    const struct bytes expected = {BYTES("\0\0\0\0\2-7\0"
                                         "\1\0\0\0\3a\0?\0"
                                         "\2\0\0\0\0\0"
                                         "?")};

    frame_set_number(&frame, 0, -7);

    const struct bytes encoded = frame_bytes(&frame);
    assert_int_equal(encoded.size, expected.size);
    assert_memory_equal(encoded.data, expected.data, expected.size);
    MUST(frame_decode(encoded, &frame));
    assert_int_equal(frame_number(&frame, 0), -7);
    assert_int_equal(frame.field[1].size, 3);
    assert_string_equal(frame.field[2].data, "");
    assert_null(frame.field[3].data);
    for (size_t size = 0; size < encoded.size; size++)
        assert_false(frame_decode((struct bytes){encoded.data, size}, &frame));
}

TEST(frame_decode_takes_exactly_one_frame)
{
    static const struct bytes bad[] = {
        {BYTES("??")},
        {BYTES(".?")},
        {BYTES("\1\0\0\0\0\0.?")},
        {BYTES("\1\0\0\0\0\0\1\0\0\0\0\0?")}, /* a tag twice */
        {BYTES("\x7f\0\0\0\0\0?")},           /* an unknown tag */
        {BYTES("\1\xff\xff\xff\xff\0?")},     /* a length past the end */
        {BYTES("\1\0\0\0\1ab?")},             /* no NUL after the field */
        {BYTES("\1\0\0\0\1\0?")},
    };
    struct frame frame;

    MUST(frame_decode(bytes_of("?"), &frame));
    for (size_t i = 0; i < COUNT(bad); i++)
        CHECK(!frame_decode(bad[i], &frame), xformat("row %zu", i));
}

TEST(frame_list_ends_with_its_field)
{
    const struct list unended = bytes_unpack((struct bytes){BYTES("a\0b")});

    assert_list(&unended, "a|b");
    assert_null(frame_next_string(bytes_of(""), NULL));
    assert_null(frame_next_string(bytes_of(NULL), NULL));
}
