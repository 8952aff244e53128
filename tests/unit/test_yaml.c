#include "common/util/yaml_tree.h"
#include "tests/unit/unit.h"

static const char *as_json(struct error *error, struct bytes text)
{
    const struct node *root = tree_parse(error, "f", text);

    MUST(root);
    return json_show(tree_to_json(root));
}

TEST(yaml_is_the_same_however_it_was_saved)
{
    static const char *const spellings[] = {
        "a: [b]",
        "\357\273\277a:\r\n  - b\r\n",
        "# comment\n---\na:\n- 'b' # comment\n...\n",
        "---\n---\na: [!!str b]\n---\n",
        "{\n\t\"a\": [\"\\u0062\"]\n}\n",
        "<<: {a: [b]}",
    };
    static const char utf16[] = "\xff\xfe"
                                "a\0:\0 \0[\0b\0]\0";

    for (size_t i = 0; i < COUNT(spellings); i++)
        assert_string_equal(as_json(error, bytes_of(spellings[i])), "{\"a\":[\"b\"]}");
    assert_string_equal(as_json(error, (struct bytes){utf16, sizeof(utf16) - 1}), "{\"a\":[\"b\"]}");
}

TEST(yaml_scalars_keep_their_type_as_json)
{
    assert_string_equal(as_json(error, bytes_of("[1, '1', -1.5, true, 'true', ~, null, 'null', 007, 1e999, x]")),
                        quoted("[1,'1',-1.5,true,'true',null,null,'null','007','1e999','x']"));
}

TEST(yaml_merges_lose_to_own_keys_and_to_earlier_sources)
{
    const struct node *root = yaml(error, "a: &a {x: a, y: a}\nb: &b {y: b, z: b}\nc: {<<: [*a, *b], x: c}");

    assert_string_equal(json_show(tree_to_json(tree_get(root, "c"))), quoted("{'x':'c','y':'a','z':'b'}"));
}

TEST(yaml_lookups_know_their_lines)
{
    const struct node *root = yaml(error, "\na:\n  - b\nc: d\ne:");

    MUST(root);
    assert_int_equal(tree_place(root, "a")->line, 2);
    assert_int_equal(tree_get(root, "a")->line, 3);
    assert_ptr_equal(tree_place(root, "absent"), root);
    assert_string_equal(tree_text(root, "c"), "d");
    assert_null(tree_text(root, "e"));
    assert_null(tree_get(tree_get(root, "a"), "b"));
    assert_null(tree_get(NULL, "a"));
}

TEST(yaml_refusals_name_the_line_and_the_cause)
{
    static const char *const rows[][2] = {
        {"", "f.yaml:1: the file is empty"},
        {"# comment\n---\n", "f.yaml:1: the file is empty"},
        {"a: 1\n---\nb: 2", "f.yaml:3: a second YAML document"},
        {"a: 1\nb: 2\n'a': 3", "f.yaml:3: repeated key \"a\", first on line 1"},
        {"<<: {}\n<<: {}", "f.yaml:2: repeated key \"<<\""},
        {"<<: [a]", "f.yaml:1: only a map can be merged"},
        {"a:\n\tb: 1", "f.yaml:2: not valid YAML"},
        {"a: 1\nb: \xe9t\xe9", "f.yaml:2: invalid trailing UTF-8"},
        {"a: !admin", "f.yaml:1: YAML tags are not supported"},
        {"a: \"b\\0\"", "f.yaml:1: a value holds a NUL"},
        {"[a]: b", "f.yaml:1: a key must be text"},
        {"a: *b", "has no anchor before it"},
        {"a: &a [*a]", "has no anchor before it"},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        ENDS(yaml(error, rows[i][0]), REASON_CONFIG, rows[i][1]);
}

TEST(yaml_finds_a_repeated_key_in_a_map_of_any_size)
{
    const char *text = "";

    for (size_t size = 1; size < 40; size++) {
        text = xformat("%sk%zu: v\n", text, size);
        MUST(yaml(error, text));
        for (size_t key = 1; key <= size; key++)
            ENDS(yaml(error, xformat("%sk%zu: v", text, key)), REASON_CONFIG, xformat("first on line %zu;", key));
    }
}

static const char *within_lists(const char *text, size_t depth)
{
    return xformat("%s%s%s", repeat("[", depth), text, repeat("]", depth));
}

TEST(yaml_nesting_is_limited_through_aliases_too)
{
    const char *half = within_lists("x", 32);

    MUST(yaml(error, within_lists("x", MAX_NESTING)));
    ENDS(yaml(error, within_lists("x", MAX_NESTING + 1)), REASON_CONFIG, "limit of 64 levels");
    MUST(yaml(error, xformat("a: &a %s\nb: %s", half, within_lists("*a", 31))));
    ENDS(yaml(error, xformat("a: &a %s\nb: %s", half, within_lists("*a", 32))), REASON_CONFIG, "limit of 64 levels");
}

TEST(yaml_aliases_count_as_what_they_expand_to)
{
    const char *many = xformat("[%s]", repeat("x,", 1000)), *large = repeat("x", 64000);

    MUST(yaml(error, xformat("[&a %s, %s]", many, repeat("*a,", 498))));
    ENDS(yaml(error, xformat("[&a %s, %s]", many, repeat("*a,", 499))), REASON_CONFIG, "limit of 500000 values");
    ENDS(yaml(error, xformat("[&a %s, %s]", large, repeat("*a,", 499))), REASON_CONFIG, "limit of 500000 values");
}
