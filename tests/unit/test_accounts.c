#include "common/nolibs/provisional.h"
#include "host/accounts/nsswitch.h"
#include "tests/unit/unit.h"

/* Hosts with different releases must agree. The hash of "a" is 0xaf63dc4c8601ec8c, and of "foobar" 0x85944171f73967e8.
 */
TEST(a_name_keeps_its_uid)
{
    const struct account_template template = {.first_uid = 1879048192, .last_uid = 2147352575};

    assert_int_equal(provisional_uid(&template, "a"), 1879048192 + 0xaf63dc4c8601ec8c % 268304384);
    assert_int_equal(provisional_uid(&template, "foobar"), 1879048192 + 0x85944171f73967e8 % 268304384);
    assert_int_equal(provisional_uid(&(struct account_template){.first_uid = 2000, .last_uid = 2000}, "a"), 2000);
}

TEST(only_a_whole_name_is_well_known_or_listed)
{
    const struct bytes listed = bytes_pack(STRINGS("deploy", "ops"));
    const struct list *never = STRINGS("abrt", "zookeeper", "root", "www-data", "systemd-x", "ops", "", "1", "a b",
                                       "a$", "_a", ".a", "\xc3\xa9", repeat("a", 33));
    const struct list *made =
        STRINGS("roo", "oot", "data", "systemd", "op", "deploy2", "a", "j.r-r_1", repeat("a", 32));

    for (size_t i = 0; i < never->count; i++)
        CHECK(provisional_name_error(never->at[i], listed), (const char *)never->at[i]);
    for (size_t i = 0; i < made->count; i++)
        CHECK(!provisional_name_error(made->at[i], listed), (const char *)made->at[i]);
}

TEST(nsswitch_gives_the_sources_of_one_line)
{
    static const char *const rows[][2] = {
        {"group: a\npasswd:\tfiles  sss\n", "files|sss"},
        {" passwd : a [NOTFOUND=return UNAVAIL=continue] b[x=y]c # d", "a|b|c"},
        {"passwd: a\npasswd: b\n#passwd: c", "b"},
        {"passwd_compat: nis", "files"},
        {"passwd: a [never closed", "a"},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const struct list sources = nsswitch_parse(rows[i][0], "passwd");

        assert_list(&sources, rows[i][1]);
    }
}

static const char *issuer_named(const char *name, const char *keys)
{
    return xformat("- {name: %s, issuerUrl: 'https://%s', clientId: c, ownAccount: {match: '*', memberOf: g, %s}}\n",
                   name, name, keys);
}

TEST(create_and_its_keys_are_checked)
{
    static const char *const rows[][2] = {
        {"create: true", "only one source may have create"},
        {"shell: bash", "absolute path"},
        {"shell: '/bin/a:b'", "absolute path"},
        {"uidRange: 2000-3000", "the first and the last uid"},
        {"uidRange: [2000]", "the first and the last uid"},
        {"uidRange: [999, 3000]", "within 1000 to"},
        {"uidRange: [3000, 2000]", "within 1000 to"},
        {"uidRange: [02000, 3000]", "within 1000 to"},
        {"uidRange: [2000, 65534]", "leave out 65534"},
        {"uidRange: [65535, 70000]", "leave out 65534"},
        {"uidRange: [70000, 2147483648]", "to 2147483647"},
        {"uidRange: [70000, 18446744073709651616]", "to 2147483647"},
        {"create: false, uidRange: [1000, 65533], shell: /bin/bash", NULL},
        {"uidRange: [65536, 2147483647]", NULL},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *text = xformat("issuers:\n%s%s", issuer_named("a", "create: true"), issuer_named("b", rows[i][0]));

        ENDS(try_config(error, text), rows[i][1] ? REASON_CONFIG : REASON_OK, rows[i][1]);
    }
}
