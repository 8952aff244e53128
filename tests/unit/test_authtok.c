#include "cli/cli.h"
#include "common/nolibs/authtok.h"
#include "tests/unit/unit.h"

static struct authtok authtok;
static size_t prompts; /* after the first */

/* Gives the answers for as long as more are wanted. */
static bool collect(struct error *error, const struct list *answers)
{
    memset(&authtok, 0, sizeof(authtok));
    for (prompts = 0;; prompts++) {
        enum reason reason = authtok_add(&authtok, prompts < answers->count ? answers->at[prompts] : NULL);

        if (reason != REASON_OK)
            return FAIL(error, reason, "%s", authtok.problem);
        if (authtok.parts == authtok.total)
            return true;
    }
}

TEST(authtok_is_a_token_by_its_start_and_64_bytes)
{
    static const char *const tokens[] = {"eyJ", "1/1:", "12/132:"}, *const passwords[] = {"",    "eyj", "xeyJ", "1/2",
                                                                                          "/2:", "1/:", "1 /2:"};

    for (size_t i = 0; i < COUNT(tokens); i++) {
        size_t rest = 64 - strlen(tokens[i]);

        CHECK(authtok_is_token(xformat(" \t%s%s\r\n", tokens[i], repeat("a", rest))), tokens[i]);
        CHECK(!authtok_is_token(xformat(" \t%s%s\r\n", tokens[i], repeat("a", rest - 1))), tokens[i]);
    }
    for (size_t i = 0; i < COUNT(passwords); i++)
        CHECK(!authtok_is_token(xformat("%s%s", passwords[i], repeat("a", 100))), passwords[i]);
}

TEST(authtok_wants_each_further_part)
{
    MUST(collect(error, STRINGS(" eyJa\n")));
    assert_string_equal(authtok.token, "eyJa");
    assert_int_equal(prompts, 0);
    MUST(collect(error, STRINGS("1/3:eyJ\r", " 2/3:b ", "3/3:c")));
    assert_string_equal(authtok.token, "eyJbc");
    assert_int_equal(prompts, 2);
}

TEST(authtok_ends_at_once_on_a_wrong_part)
{
    static const struct {
        const char *first, *second;
        enum reason reason;
        const char *words;
    } rows[] = {
        {"2/3:a", NULL, REASON_TRUNCATED, "the first answer was part 2 of 3"},
        {"1/0:a", NULL, REASON_TRUNCATED, "the first answer was part 1 of 0"},
        {"1/133:a", NULL, REASON_TOO_LARGE, "limit of 132 parts"},
        {"1/18446744073709551618:a", NULL, REASON_TOO_LARGE, "limit of 132 parts"},
        {"1/3:a", "1/3:a", REASON_TRUNCATED, "ssh's password method"},
        {"1/3:a", "3/3:a", REASON_TRUNCATED, "part 2 of 3 was not that part"},
        {"1/3:a", "2/4:a", REASON_TRUNCATED, "part 2 of 3 was not that part"},
        {"1/3:a", "password", REASON_TRUNCATED, "part 2 of 3 was not that part"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        ENDS(collect(error, STRINGS(rows[i].first, rows[i].second, "3/3:c")), rows[i].reason, rows[i].words);
        assert_int_equal(prompts, rows[i].second != NULL);
    }
    ENDS(collect(error, STRINGS("1/2:a")), REASON_TRUNCATED, "part 2 of 2 did not arrive");
}

TEST(authtok_reads_every_part_of_a_token_that_is_too_large)
{
    const char *largest = repeat("a", MAX_TOKEN_BYTES);

    ENDS(collect(error, STRINGS(xformat("1/3:%s", largest), "2/3:b", "3/3:")), REASON_TOO_LARGE,
         "limit of 65536 bytes");
    assert_int_equal(prompts, 2);
}

TEST(authtok_notes_a_length_at_which_prompts_cut)
{
    for (size_t size = 500; size < 4100; size++) {
        MUST(collect(error, STRINGS(xformat("%0*d\n", (int)size, 0))));
        assert_int_equal(authtok.cut_at, size == 511 || size == 1023 || size == 4095 ? size : 0);
    }
}

TEST(authtok_split_then_collect_gives_the_token_back)
{
    static const size_t edges[] = {64, 499, 500, 501, 1000, 1001, MAX_TOKEN_BYTES};

    for (size_t i = 0; i < 60; i++) {
        size_t size = i < COUNT(edges) ? edges[i] : 64 + random_below(MAX_TOKEN_BYTES - 64);
        const char *token = xformat("eyJ%s", random_text("aZ19-_.", size - 3));
        const struct list parts = cli_split_token(token, SUDO_PART_BYTES);

        assert_true(authtok_is_token(parts.at[0]));
        for (size_t j = 0; j < parts.count; j++)
            assert_in_range(strlen(parts.at[j]), 5, 510);
        MUST(collect(error, &parts));
        assert_string_equal(authtok.token, token);
        assert_int_equal(authtok.cut_at, 0);
    }
}
