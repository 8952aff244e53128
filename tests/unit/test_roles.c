#include "host/policy/policy.h"
#include "tests/unit/unit.h"

static const char sources_and_roles[] =
    "issuers:\n"
    "- {name: corp, issuerUrl: 'https://a', clientId: a, usernamePrefix: '-', groupsClaim: groups}\n"
    "- {name: other, issuerUrl: 'https://b', clientId: a}\n"
    "clusters:\n"
    "- name: prod\n"
    "  issuerUrl: https://c\n"
    "  audiences: [a]\n"
    "  serviceAccountRoles: {'*:ci': [deploy], 'ops:ci': [ops], 'sandbox:ci': []}\n"
    "  defaultRoles: [guest]\n"
    "roles:\n"
    "  guest: {services: ['*'], accounts: [guest]}\n"
    "  deploy: {services: [sshd], accounts: [deploy, '*'], unixGroups: [www]}\n"
    "  ops: {services: [sshd, sudo], accounts: [ops, deploy], unixGroups: [adm, www]}\n"
    "  own: {services: [sshd], ownAccount: true}\n";

static const struct login as_deploy = {"deploy", "sshd", "it is shared"};

static const struct config *with_bindings(struct error *error, const char *bindings)
{
    return config_of(error, xformat("bindings: [%s]\n%s", bindings, sources_and_roles));
}

static struct identity ann(struct error *error, const struct config *config)
{
    struct identity identity;

    MUST(identity_from(error, config_source(config, "corp"),
                       object(error, "{'sub':'ann','groups':['c:sre','dev'],'ref':'main'}"), &identity));
    return identity;
}

static struct role_set held_by_ann(struct error *error, const struct config *config, const struct login *login)
{
    const struct identity identity = ann(error, config);

    return roles_collect(config, &identity, login, 0);
}

TEST(roles_binding_needs_all_its_conditions)
{
    static const struct {
        const char *binding;
        bool holds;
    } rows[] = {
        {"from: corp, everyone: true", true},
        {"from: other, everyone: true", false},
        {"from: corp, users: [bob, ann]", true},
        {"from: corp, users: [Ann, '*', dev]", false},
        {"from: corp, groups: [dev]", true},
        {"from: corp, groups: [sre, '*', ann]", false},
        {"from: corp, users: [bob], groups: [dev]", true},
        {"from: corp, users: []", false},
        {"from: corp, groups: , claims: {ref: main}", false},
        {"from: corp, claims: {ref: main}", true},
        {"from: corp, claims: {ref: main, sub: bob}", false},
        {"from: corp, users: [ann], claims: {ref: v1}", false},
        {"from: corp, everyone: true, claims: {ref: v1}", false},
    };

    for (size_t i = 0; i < COUNT(rows); i++) {
        const struct config *config = with_bindings(error, xformat("{roles: [deploy], %s}", rows[i].binding));

        CHECK(held_by_ann(error, config, &as_deploy).allows_login == rows[i].holds, rows[i].binding);
    }
}

TEST(roles_one_role_must_list_both_service_and_account)
{
    static const struct {
        struct login login;
        const char *unix_groups; /* NULL if it is refused */
    } rows[] = {
        {{"deploy", "sshd", "no"}, "www|adm"},
        {{"deploy", "sudo", "no"}, "adm|www"},
        {{"guest", "login", "no"}, ""},
        {{"ann", "sshd", NULL}, ""},
        {{"ann", "sudo", NULL}},
        {{"ann", "sshd", "no"}},
        {{"ops", "login", "no"}},
        {{"ops", "*", "no"}},
        {{"Ops", "sshd", "no"}},
    };
    const struct config *config = with_bindings(error, "{from: corp, users: [ann], roles: [guest, deploy]},"
                                                       "{from: corp, groups: [dev], roles: [deploy, ops, own]}");

    for (size_t i = 0; i < COUNT(rows); i++) {
        const struct role_set roles = held_by_ann(error, config, &rows[i].login);

        assert_list(&roles.names, "guest|deploy|ops|own");
        CHECK(roles.allows_login == (rows[i].unix_groups != NULL), rows[i].login.account);
        assert_list(&roles.unix_groups, rows[i].unix_groups ? rows[i].unix_groups : "");
    }
}

TEST(roles_of_a_service_account_are_exact_then_wildcard_then_default)
{
    static const char *const rows[][3] = {
        {"ops", "ci", "ops|own"},
        {"dev", "ci", "deploy|own"},
        {"sandbox", "ci", "own"},
        {"ops", "ci2", "guest|own"},
    };
    const struct config *config = with_bindings(error, "{from: prod, everyone: true, roles: [own]}");

    for (size_t i = 0; i < COUNT(rows); i++) {
        const struct identity identity = {config_source(config, "prod"), .username = "u", .namespace = rows[i][0],
                                          .name = rows[i][1]};
        const struct role_set roles = roles_collect(config, &identity, &as_deploy, 0);

        assert_list(&roles.names, rows[i][2]);
    }
}

TEST(roles_from_rbac_are_only_pending_and_asked_about_if_they_matter)
{
    const struct config *config =
        with_bindings(error, "{from: corp, rbac: {cluster: prod}, roles: [ops, guest]},"
                             "{from: corp, users: [bob], rbac: {cluster: prod}, roles: [own]}");
    const struct role *deploy = config_role(config, "deploy"), *ops = config_role(config, "ops");
    struct role_set roles = held_by_ann(error, config, &as_deploy);

    assert_false(roles.allows_login);
    assert_list(&roles.names, "");
    assert_int_equal(roles.pending.count, 2);
    assert_false(roles_would_matter(&roles, config_role(config, "guest"), &as_deploy));
    assert_true(roles_would_matter(&roles, deploy, &as_deploy));
    roles_add(&roles, deploy, &as_deploy);
    assert_false(roles_would_matter(&roles, deploy, &as_deploy));
    assert_true(roles_would_matter(&roles, ops, &as_deploy));
}

static const char *refusal_trace(struct error *error, const char *bindings)
{
    const struct config *config = with_bindings(error, bindings);
    const struct identity identity = ann(error, config);
    const struct role_set roles = held_by_ann(error, config, &as_deploy);
    struct list lines = {0};
    struct trace trace = {.enabled = true};

    refuse_no_role(error, &trace, config, &identity, &as_deploy, &roles);
    assert_int_equal(error->reason, REASON_NO_ROLE);
    for (size_t i = 0; i < trace.steps.count; i++)
        list_add(&lines, error_message(&((const struct step *)trace.steps.at[i])->outcome));
    list_add(&lines, error_message(error));
    return list_join(&lines, "\n");
}

TEST(roles_refusal_says_what_fell_short)
{
    static const char *const rows[][2] = {
        {"", "\"ann\" has no role"},
        {"{from: corp, users: [ann], roles: [guest]}",
         "\"guest\" does not list this account (expected \"guest\", got \"deploy\")"},
        {"{from: corp, users: [ann], roles: [own]}", "is not theirs: it is shared"},
        {"{from: corp, groups: [sre], roles: [ops]}", "the config lacks the prefix \"c:\""},
        {"{from: corp, users: [ANN], roles: [ops]}", "upper and lower case"},
        {"{from: corp, claims: {ref: v1}, roles: [ops]}", ":1 would give \"ops\", but its rule for \"ref\""},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        CHECK(strstr(refusal_trace(error, rows[i][0]), rows[i][1]), rows[i][1]);
    assert_non_null(strstr(refusal_trace(error, repeat("{from: corp, users: [], roles: [ops]},", 13)),
                           "3 more bindings do not match"));
}

static const char *random_binding(void)
{
    const char *from = PICK("corp", "corp", "corp", "other");
    const char *who = PICK("everyone: true", "users: [ann]", "users: [bob]", "groups: [dev]", "users: [], groups: [x]");
    const char *more = PICK("", "", "claims: {ref: main}", "claims: {ref: {glob: 'v*'}}", "rbac: {cluster: prod}");
    const char *roles = PICK("", "guest", "deploy", "ops", "own", "deploy, own");

    return xformat("{from: %s, roles: [%s], %s, %s}", from, roles, who, more);
}

TEST(roles_removing_a_binding_never_opens_an_account)
{
    size_t closed = 0;

    for (int round = 0; round < 300; round++) {
        const char *account = PICK("guest", "deploy", "ops", "ann");
        const struct login login = {account, PICK("sshd", "sudo"), text_is(account, "ann") ? NULL : "no"};
        struct list bindings = {0};

        for (size_t left = 1 + random_below(5); left; left--)
            list_add(&bindings, random_binding());

        const char *text = list_join(&bindings, ",");
        const struct role_set before = held_by_ann(error, with_bindings(error, text), &login);
        for (size_t removed = 0; removed < bindings.count; removed++) {
            struct list rest = {0};

            for (size_t i = 0; i < bindings.count; i++)
                if (i != removed)
                    list_add(&rest, bindings.at[i]);

            const struct role_set after = held_by_ann(error, with_bindings(error, list_join(&rest, ",")), &login);
            CHECK(before.allows_login || !after.allows_login, text);
            for (size_t i = 0; i < after.unix_groups.count; i++)
                CHECK(list_has(&before.unix_groups, after.unix_groups.at[i]), text);
            closed += before.allows_login && !after.allows_login;
        }
    }
    assert_true(closed > 10);
}
