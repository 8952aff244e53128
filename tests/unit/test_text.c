#include "common/util/near_miss.h"
#include "tests/unit/unit.h"

TEST(text_compares_and_cuts)
{
    struct list pieces = {0};

    assert_false(text_is(NULL, NULL) || text_is("a", NULL) || text_is("a", "A"));
    assert_string_equal(text_after("abc", "ab"), "c");
    assert_null(text_after("a", "ab"));
    assert_true(text_ends("abc", "bc") && text_ends("", ""));
    assert_false(text_ends("c", "bc"));
    assert_true(text_only("42", DIGITS));
    assert_false(text_only("", DIGITS) || text_only("4x", DIGITS));
    assert_string_equal(text_trim(" \t a b\r\n"), "a b");
    assert_string_equal(text_trim(" \n"), "");
    pieces = text_split(":a::b,c:", ":,");
    assert_list(&pieces, "a|b|c");
}

TEST(text_knows_words_and_control_characters)
{
    static const char *const controls[] = {"a\n", "\x1f", "\x7f", "\xc2\x80", "a\xc2\x9f"};

    for (size_t i = 0; i < COUNT(controls); i++)
        CHECK(text_has_control(controls[i]) && !text_is_word(controls[i]), controls[i]);
    assert_false(text_has_control("Zo\xc3\xab \xc2\xa0\xe2\x80\x99~"));
    assert_true(text_is_word("!a~"));
    assert_false(text_is_word("") || text_is_word("a b") || text_is_word("\xc3\xab"));
}

static bool naive_glob(const char *pattern, const char *text)
{
    if (*pattern == '*')
        return naive_glob(pattern + 1, text) || (*text && naive_glob(pattern, text + 1));
    return *pattern == *text && (!*text || naive_glob(pattern + 1, text + 1));
}

TEST(text_glob_agrees_with_a_naive_matcher)
{
    size_t matches = 0;

    for (int i = 0; i < 20000; i++) {
        const char *pattern = random_text("aab**?", random_below(7)), *text = random_text("aaabb*", random_below(9));

        CHECK(text_glob(pattern, text) == naive_glob(pattern, text), xformat("%s on %s", pattern, text));
        matches += text_glob(pattern, text);
    }
    assert_in_range(matches, 1000, 19000);
}

TEST(text_glob_does_not_backtrack)
{
    assert_false(text_glob(xformat("%sb", repeat("*a", 100)), repeat("a", 60000)));
}

TEST(text_escape_spells_bytes_and_marks_a_cut)
{
    assert_string_equal(text_escape("a b\"\n\xff", "\"", 100), "a b\\x22\\x0a\\xff");
    assert_string_equal(text_escape("abc", "", 3), "abc");
    assert_string_equal(text_escape("abcd", "", 3), "abc...");
    assert_string_equal(text_escape("a\nb", "", 2), "a\\x0a...");
    assert_string_equal(text_escape("a", "", 0), "...");
}

TEST(text_escape_leaves_no_raw_control_byte)
{
    for (int i = 0; i < 5000; i++) {
        size_t limit = random_below(200);
        const char *escaped = text_escape(random_text(NULL, random_below(60)), "\"=", limit);

        for (const char *c = escaped; *c; c++)
            CHECK(*c >= 0x20 && *c < 0x7f && *c != '"' && *c != '=', escaped);
        CHECK(strlen(escaped) <= limit + strlen("xNN..."), escaped);
    }
}

TEST(near_miss_names_the_slip)
{
    static const char *const rows[][3] = {
        {"https://a", "https://a/", "a trailing slash"},
        {"https://a/", "https://a", "a trailing slash"},
        {"sre", "SRE", "upper and lower case"},
        {"sre", " sre\t", "white space"},
        {"sre", "corp:sre", "the config lacks the prefix \"corp:\""},
        {"corp:/sre", "sre", "the token lacks the prefix \"corp:/\""},
        {"sre", "sre", NULL},
        {"sre", "notsre", NULL},
        {"corp:", "", NULL},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *difference = near_miss(STRINGS("other", rows[i][0]), rows[i][1]);

        CHECK(rows[i][2] ? difference && text_ends(difference, rows[i][2]) : !difference, rows[i][1]);

        const char *among = near_miss_among(STRINGS("other", rows[i][0]), STRINGS("x:y", rows[i][1]));
        CHECK(difference ? text_is(among, difference) : !among, rows[i][1]);
    }
}

TEST(text_is_https_takes_only_plain_urls)
{
    static const char *const good[] = {"https://a", "https://a:1/b?c=d", "https://[::1]:6443", "https://a/b@c"};
    static const char *const bad[] = {"http://a",     "HTTPS://a",   "https://",    "https:///a",
                                      "https://:1",   "https://?a",  "https://u@a", "https://a#b",
                                      "https://a\\b", "https://a b", "https://a\n", " https://a"};

    for (size_t i = 0; i < COUNT(good); i++)
        CHECK(text_is_https(good[i]), good[i]);
    for (size_t i = 0; i < COUNT(bad); i++)
        CHECK(!text_is_https(bad[i]), bad[i]);
}

TEST(text_builds_urls_and_forms)
{
    assert_string_equal(text_url_join("https://a/b//", "/c"), "https://a/b/c");
    assert_string_equal(text_form_encode("aZ9-._~ &=+%\xff"), "aZ9-._~%20%26%3D%2B%25%FF");
}
