#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/util/digest.h"
#include "common/util/text.h"
#include "tests/unit/unit.h"

static char released[4];

static void release(void *letter)
{
    released[strlen(released)] = *(char *)letter;
}

TEST(arena_releases_newest_first_and_only_to_the_mark)
{
    static char letters[] = "abc";
    const struct block *outer = arena_mark();

    arena_defer(release, letters);

    const struct block *inner = arena_mark();
    arena_defer(release, letters + 1);
    arena_defer(release, letters + 2);
    arena_release(inner);
    assert_string_equal(released, "cb");
    arena_release(outer);
    assert_string_equal(released, "cba");
}

TEST(arena_exits_when_it_cannot_allocate)
{
    pid_t child = fork();
    int status;

    if (child == 0) {
        close(STDERR_FILENO);
        xalloc(SIZE_MAX);
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 2);
}

TEST(error_message_has_every_part_of_the_latest_failure)
{
    error_set(error, REASON_CLAIM, "rule %d", 1);
    error_compare(error, "a", "b");
    error_advise(error, "do %s", "this");
    error_prefix(error, "here");
    assert_string_equal(error_message(error), "here: rule 1 (expected a, got b); do this");
    error_set(error, REASON_GROUPS, "later");
    assert_string_equal(error_message(error), "later");
    assert_int_equal(error->reason, REASON_GROUPS);
}

TEST(trace_keeps_steps_in_order_and_only_when_asked)
{
    struct trace trace = {0};

    TRACE(&trace, "unseen", "0");
    trace_add(&trace, "unseen", *error);
    trace.enabled = true;
    TRACE(&trace, "first", "1");
    TRACE(&trace, "second", "2");
    assert_int_equal(trace.steps.count, 2);

    const struct step *first = trace.steps.at[0], *second = trace.steps.at[1];
    assert_string_equal(first->name, "first");
    assert_string_equal(second->outcome.detail, "2");
}

TEST(reasons_have_their_published_names)
{
    struct list names = {0};

    for (enum reason reason = 0; reason <= REASON_OK; reason++) {
        list_add(&names, reason_name(reason));
        assert_int_equal(reason_by_name(reason_name(reason)), reason);
    }
    assert_int_equal(reason_by_name("OK"), REASON_UNAVAILABLE);
    assert_int_equal(reason_by_name(NULL), REASON_UNAVAILABLE);
    assert_list(&names, "unavailable|config|not-a-token|truncated|too-large|malformed|unknown-issuer|audience|"
                        "algorithm|signature|expired|not-yet-valid|lifetime|claim|binding|username|groups|"
                        "rejected-by-cluster|denied|no-role|replayed|ok");
}

TEST(list_grows_sorts_and_finds_exactly)
{
    struct list list = {0};

    list_sort(&list);
    assert_list(&list, "");
    list_extend(&list, STRINGS("b", "a", "", "B", "ab"));
    list_sort(&list);
    assert_list(&list, "|B|a|ab|b");
    assert_true(list_has(&list, "ab"));
    assert_false(list_has(&list, "A"));
    assert_string_equal(list_shared(STRINGS("x", "b"), &list), "b");
    assert_null(list_shared(STRINGS("x"), &list));
}

TEST(list_show_cuts_a_long_list)
{
    struct list list = {0};

    assert_string_equal(list_show(&list), "[]");
    assert_string_equal(list_show(STRINGS("a")), "\"a\"");
    assert_string_equal(list_show(STRINGS("a", "b")), "[\"a\", \"b\"]");
    list = text_split(repeat("x ", 20), " ");
    assert_true(text_ends(list_show(&list), "\"x\" and 8 more]"));
}

TEST(map_adds_and_replaces)
{
    struct map *map = map_new();

    for (int i = 0; i < 1000; i++)
        assert_int_equal(map_put(map, xformat("%d", i % 600), xformat("%d", i)), i < 600);
    assert_string_equal(map_get(map, "399"), "999");
    assert_string_equal(map_get(map, "400"), "400");
    assert_null(map_get(map, "600"));
}

TEST(base64_takes_both_alphabets_and_nothing_else)
{
    static const char *const good[][2] = {
        {"", ""},
        {"YQ", "a"},
        {"YQ==", "a"},
        {"YWI=", "ab"},
        {" YW\r\nJj\t", "abc"},
        {"+/8=", "\xfb\xff"},
        {"-_8", "\xfb\xff"},
    };
    static const char *const bad[] = {"Y", "YWJjZ", "YQ==YQ==", "YW*j", "YW\vJj", "YW\xc3\xa9"};
    struct bytes out;

    for (size_t i = 0; i < COUNT(good); i++)
        CHECK(base64_decode(good[i][0], strlen(good[i][0]), &out) && text_is(out.data, good[i][1]) &&
                  out.size == strlen(good[i][1]),
              good[i][0]);
    for (size_t i = 0; i < COUNT(bad); i++)
        CHECK(!base64_decode(bad[i], strlen(bad[i]), &out), bad[i]);
    assert_string_equal(base64_encode(bytes_of("\xfb\xff")), "+/8=");
    assert_string_equal(base64url_encode(bytes_of("\xfb\xff")), "-_8");
}

TEST(bytes_pack_keeps_empty_strings)
{
    const struct bytes packed = bytes_pack(STRINGS("a", "", "bc"));
    const struct list again = bytes_unpack(packed);

    assert_int_equal(packed.size, 6);
    assert_memory_equal(packed.data, "a\0\0bc", 6);
    assert_list(&again, "a||bc");
}

TEST(bytes_read_stops_past_its_limit)
{
    const char *text = repeat("0123456789", 1000);
    int fd = open(write_file("file", text), O_RDONLY);
    struct bytes out;

    MUST(fd >= 0 && bytes_read(fd, 10000, &out));
    assert_string_equal(out.data, text);
    lseek(fd, 0, SEEK_SET);
    assert_false(bytes_read(fd, 9999, &out));
    assert_int_equal(errno, EFBIG);
    assert_false(bytes_write(fd, out));
    assert_int_equal(errno, EBADF);
    close(fd);
}

TEST(date_reads_and_writes_rfc_3339)
{
    static const char *const good[] = {"2001-09-09T01:46:40Z", "2001-09-09T01:46:40.999999999Z",
                                       "2001-09-09T03:16:40+01:30", "2001-09-08T20:46:40-05:00"};
    static const char *const bad[] = {
        "", "2001-09-09", "2001-09-09T01:46:40", "2001-09-09T01:46:40Z ", "2001-13-09T01:46:40Z", "1000000000"};
    int64_t seconds;

    for (size_t i = 0; i < COUNT(good); i++)
        CHECK(date_parse(good[i], &seconds) && seconds == 1000000000, good[i]);
    for (size_t i = 0; i < COUNT(bad); i++)
        CHECK(!date_parse(bad[i], &seconds), bad[i]);
    assert_string_equal(date_format(1000000000), good[0]);
    assert_string_equal(date_format(INT64_MAX), "9223372036854775807");
}

/* The example of FIPS 180. */
TEST(sha256_gives_the_published_value)
{
    assert_string_equal(sha256_hex(error, bytes_of("abc")),
                        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}
