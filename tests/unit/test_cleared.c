/* The ranges that stand for removed records of single-use tokens. */
#include "host/replay/replay.h"
#include "tests/unit/unit.h"

enum {
    MINUTE = 60,
    HOUR = 60 * MINUTE,
    DAY = 24 * HOUR,
    YEAR = 365 * DAY,
    START = 1800000000,
    MAX_TOKENS = 4000,
};

static struct cleared *parsed(struct bytes text, int64_t now)
{
    struct cleared *cleared = xalloc(sizeof(*cleared));

    cleared_parse(text, now, cleared);
    return cleared;
}

TEST(cleared_reads_ranges_old_marks_and_damage)
{
    static const char *const rows[][2] = {
        {"700.100", "700.100\n"},
        {"700", "700\n"},
        {"900.300-950.350\n600-650\n700.100\n", "700.100\n600-650\n900.300-950.350\n"},
        {"", "50.50\n"},
        {"700.", "50.50\n"},
        {"-700", "50.50\n"},
        {"900-800", "50.50\n"},
        {"99999999999999999999", "50.50\n"},
        {"900.300-950.350\n900.3x", "50.50\n900.300-950.350\n"},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        assert_string_equal(cleared_format(parsed(bytes_of(rows[i][0]), 50)).data, rows[i][1]);
    assert_string_equal(cleared_format(parsed((struct bytes){"6-7\n\0\0", 6}, 50)).data, "50.50\n6-7\n");
}

/* A host whose tokens live for a minute up to a day. One in five has no `iat`. */
struct history {
    struct cleared cleared;
    struct dates tokens[MAX_TOKENS];
    bool removed[MAX_TOKENS];
    size_t count;
    int64_t now;
};

static const int64_t lifetimes[] = {MINUTE, 5 * MINUTE, HOUR, DAY};

static void log_in(struct history *history, size_t logins, size_t longest_pause)
{
    for (; logins > 0; logins--) {
        history->now += (int64_t)random_below(longest_pause + 1);
        history->tokens[history->count++] = (struct dates){history->now + lifetimes[random_below(COUNT(lifetimes))],
                                                           random_below(5) ? history->now : 0};
        for (size_t i = 0; i < history->count; i++) {
            if (history->removed[i] || history->tokens[i].expires > history->now)
                continue;
            cleared_add(&history->cleared, history->tokens[i], history->now);
            history->removed[i] = true;
        }
    }
}

static void check_nothing_is_revived(const struct history *history)
{
    struct bytes text = cleared_format(&history->cleared);
    const struct cleared *stored = parsed(text, history->now);

    assert_int_equal(stored->count, MAX_RANGES);
    assert_true(text.size <= MAX_CLEARED_BYTES);
    for (size_t i = 0; i < history->count; i++)
        CHECK(!history->removed[i] || cleared_find(stored, history->tokens[i]), dates_format(history->tokens[i]));
}

TEST(cleared_admits_new_tokens_after_any_jump_and_revives_none)
{
    static const int64_t jumps[] = {HOUR, DAY, DAY + HOUR, YEAR, 100LL * YEAR};
    static const size_t pauses[] = {2, MINUTE, HOUR, DAY};

    for (size_t round = 0; round < 40; round++) {
        struct history *history = xalloc(sizeof(*history));
        int64_t jump = jumps[round % COUNT(jumps)];

        history->now = START;
        if (random_below(2))
            cleared_parse(bytes_of("1800000000.1799999000"), START, &history->cleared);
        log_in(history, 1000, pauses[random_below(COUNT(pauses))]);
        log_in(history, 500, pauses[random_below(COUNT(pauses))]);

        int64_t before = history->now;
        history->now += jump;
        log_in(history, 900, 2); /* about 15 minutes */
        history->now -= jump;
        while (history->now < before + HOUR - 5LL * MINUTE) {
            int64_t next = history->now + 1;

            for (size_t i = 0; i < COUNT(lifetimes); i++)
                CHECK(!cleared_find(&history->cleared, (struct dates){next + lifetimes[i], next}),
                      xformat("round %zu", round));
            log_in(history, 1, 10);
        }
        if (jump >= YEAR)
            assert_null(cleared_find(&history->cleared, (struct dates){before + DAY + 1, 0}));
        check_nothing_is_revived(history);
    }
}

TEST(cleared_revives_no_token_whatever_the_clock_does)
{
    for (size_t round = 0; round < 10; round++) {
        struct history *history = xalloc(sizeof(*history));

        while (history->count < MAX_TOKENS) {
            history->now = START + (int64_t)random_below((size_t)1 << random_below(31));
            log_in(history, 100, HOUR);
        }
        check_nothing_is_revived(history);
    }
}
