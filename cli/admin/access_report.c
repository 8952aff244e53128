/*
 * The table of `check`, for people and as JSON: who can reach which account, and who is denied. One binding can make
 * millions of rows, since each of its users has a row under each of its roles. So the table is never whole in memory.
 */
#include <stdlib.h>

#include "cli/admin/check.h"
#include "common/nolibs/clock.h"

enum {
    MAX_SAVED_BYTES = 16 * 1024 * 1024, /* of rows that are saved for the next role */
    INDENT = 2,                         /* spaces for each level of JSON */
};

enum subject_kind {
    SUBJECT_USER,
    SUBJECT_GROUP,
    SUBJECT_SERVICE_ACCOUNT,
    SUBJECT_OTHER_SERVICE_ACCOUNTS, /* defaultRoles */
    SUBJECT_EVERYONE,
    SUBJECT_NO_ONE,
};

static const struct {
    const char *key, *words;
} kinds[] = {
    [SUBJECT_USER] = {"user", "the user"},
    [SUBJECT_GROUP] = {"group", "the members of"},
    [SUBJECT_SERVICE_ACCOUNT] = {"serviceAccount", "the ServiceAccount"},
    [SUBJECT_OTHER_SERVICE_ACCOUNTS] = {"otherServiceAccounts",
                                        "every ServiceAccount that serviceAccountRoles does not match"},
    [SUBJECT_EVERYONE] = {"everyone", "everyone"},
    [SUBJECT_NO_ONE] = {"noOne", "no one"},
};

/* A binding, an entry of serviceAccountRoles, defaultRoles or a deny rule. */
struct report_entry {
    const struct node *node;
    const char *source;                  /* NULL for any */
    struct list required_claims, claims; /* of struct rule, all of which must hold */
    const struct rbac *rbac;
    const char *until;
    const struct deny_rule *deny;
    struct list subjects; /* of struct report_subject */
    bool has_many_roles;
};

/* One row: a user, a group or the like that an entry names. */
struct report_subject {
    const struct report_entry *entry;
    enum subject_kind kind;
    const char *name; /* for the first three kinds */
    char *saved_row;  /* as it was printed under an earlier role; or NULL */
};

struct access_report {
    struct map *holders; /* from a role's name to a list of struct report_entry, each with some subject */
    struct list denied;  /* of struct report_entry */
    size_t saved_bytes;
};

typedef void row_writer(FILE *stream, const struct report_subject *subject);

/* Finding the rows */

static void add_subject(struct report_entry *entry, enum subject_kind kind, const char *name)
{
    list_add(&entry->subjects, XCOPY((struct report_subject){.entry = entry, .kind = kind, .name = name}));
}

static void add_members(struct report_entry *entry, const struct list *users, const struct list *groups)
{
    FOR_EACH (const char *user, users)
        add_subject(entry, SUBJECT_USER, user);
    FOR_EACH (const char *group, groups)
        add_subject(entry, SUBJECT_GROUP, group);
}

static void add_holders(struct access_report *report, struct report_entry *entry, const struct list *roles)
{
    if (entry->subjects.count == 0)
        return;
    entry->has_many_roles = roles->count > 1;
    FOR_EACH (const char *role, roles)
        list_add(map_list(report->holders, role), entry);
}

static struct report_entry *new_entry(const struct node *node, const struct source *source)
{
    return XCOPY(
        (struct report_entry){.node = node, .source = source->name, .required_claims = source->required_claims});
}

static void add_service_accounts(struct access_report *report, const struct source *source)
{
    FOR_EACH (const struct account_roles *listed, &source->service_account_roles) {
        struct report_entry *entry = new_entry(listed->node, source);

        add_subject(entry, SUBJECT_SERVICE_ACCOUNT, listed->pattern);
        add_holders(report, entry, &listed->roles);
    }

    struct report_entry *others = new_entry(tree_place(source->node, "defaultRoles"), source);
    add_subject(others, SUBJECT_OTHER_SERVICE_ACCOUNTS, NULL);
    add_holders(report, others, &source->default_roles);
}

static void add_binding(struct access_report *report, const struct config *config, const struct binding *binding)
{
    if (binding_has_expired(binding, clock_wall_ms() / 1000))
        return;

    struct report_entry *entry = new_entry(binding->node, config_source(config, binding->from));
    entry->claims = binding->claims;
    entry->rbac = binding->rbac;
    entry->until = binding->until;
    add_members(entry, &binding->users, &binding->groups);
    if (!binding->names_members)
        add_subject(entry, SUBJECT_EVERYONE, NULL);
    add_holders(report, entry, &binding->roles);
}

static void add_deny_rule(struct access_report *report, const struct deny_rule *rule)
{
    struct report_entry *entry =
        XCOPY((struct report_entry){.node = rule->node, .source = rule->from, .claims = rule->claims, .deny = rule});

    add_members(entry, &rule->users, &rule->groups);
    if (!rule->names_members)
        add_subject(entry, SUBJECT_EVERYONE, NULL);
    if (entry->subjects.count == 0)
        add_subject(entry, SUBJECT_NO_ONE, NULL);
    list_add(&report->denied, entry);
}

static struct access_report make_report(const struct config *config)
{
    struct access_report report = {.holders = map_new()};

    FOR_EACH (const struct source *source, &config->sources)
        add_service_accounts(&report, source);
    FOR_EACH (const struct binding *binding, &config->bindings)
        add_binding(&report, config, binding);
    FOR_EACH (const struct deny_rule *rule, &config->deny)
        add_deny_rule(&report, rule);
    return report;
}

static struct list claim_rules_of(const struct report_entry *entry)
{
    struct list rules = {0};

    list_extend(&rules, &entry->required_claims);
    list_extend(&rules, &entry->claims);
    return rules;
}

/* Printing the rows, in either format */

/* The text is not in the arena, so it outlives arena_release(). */
static void save_row(struct access_report *report, struct report_subject *subject, row_writer *write_row)
{
    size_t size;
    FILE *stream = open_memstream(&subject->saved_row, &size);

    if (!stream)
        out_of_memory();
    write_row(stream, subject);
    if (ferror(stream) || fclose(stream) != 0)
        out_of_memory();
    report->saved_bytes += size;
}

/* To make a row takes much longer than to print it. So a row that is needed again is saved, up to a limit. */
static void print_row(struct access_report *report, struct report_subject *subject, row_writer *write_row)
{
    const struct block *mark = arena_mark();

    if (!subject->saved_row && subject->entry->has_many_roles && report->saved_bytes < MAX_SAVED_BYTES)
        save_row(report, subject, write_row);
    if (subject->saved_row)
        fputs(subject->saved_row, stdout);
    else
        write_row(stdout, subject);
    arena_release(mark);
}

static void print_rows(struct access_report *report, const struct list *entries, row_writer *write_row,
                       const char *separator)
{
    const char *before_row = "";

    FOR_EACH (const struct report_entry *entry, entries) {
        FOR_EACH (const void *subject, &entry->subjects) {
            fputs(before_row, stdout);
            print_row(report, (struct report_subject *)subject, write_row);
            before_row = separator;
        }
    }
}

/* For people */

static const char *describe_rbac(const struct rbac *rbac)
{
    if (rbac->namespace)
        return xformat("whom RBAC allows in the cluster %s, namespace %s", rbac->cluster, rbac->namespace);
    return xformat("whom RBAC allows in the cluster %s", rbac->cluster);
}

static const char *describe_conditions(const struct report_entry *entry)
{
    const struct list rules = claim_rules_of(entry);
    struct list conditions = {0};

    FOR_EACH (const struct rule *rule, &rules)
        list_add(&conditions, xformat("whose \"%s\" is %s", rule->claim, rule_show(rule)));
    if (entry->rbac)
        list_add(&conditions, describe_rbac(entry->rbac));
    if (entry->deny && entry->deny->names_tokens)
        list_add(&conditions, xformat("whose token is %s", list_show(&entry->deny->tokens)));
    if (entry->deny && entry->deny->issued_before)
        list_add(&conditions, xformat("whose token was issued before %s", entry->deny->issued_before));
    return list_join(&conditions, " and ");
}

static void write_text_row(FILE *stream, const struct report_subject *subject)
{
    const struct report_entry *entry = subject->entry;
    const char *source = entry->source ? entry->source : "any source";
    const char *who = kinds[subject->kind].words, *conditions = describe_conditions(entry);

    if (subject->name)
        who = xformat("%s \"%s\"", who, subject->name);
    if (*conditions)
        who = xformat("%s %s", who, conditions);
    if (entry->until)
        who = xformat("%s, until %s", who, entry->until);
    cli_print(stream, "    %s: %s (%s)", source, who, tree_where(entry->node));
}

static const char *describe_accounts(const struct role *role)
{
    struct list accounts = {0};

    list_extend(&accounts, &role->accounts);
    if (role->own_account)
        list_add(&accounts, "one's own account");
    if (accounts.count == 0)
        return "no account";
    return list_join(&accounts, ", ");
}

static const char *describe_services(const struct role *role)
{
    if (list_has(&role->services, "*"))
        return "any service";
    if (role->services.count == 0)
        return "no service";
    return list_join(&role->services, ", ");
}

static void print_role(const struct role *role)
{
    const struct block *mark = arena_mark();
    struct list details = {0};

    list_add(&details, role->name);
    if (role->unix_groups.count)
        list_add(&details, xformat("joining %s", list_join(&role->unix_groups, ", ")));
    if (role->max_session)
        list_add(&details, xformat("maxSession %s", tree_text(role->node, "maxSession")));
    if (role->use_session)
        list_add(&details, xformat("useSession %s", tree_text(role->node, "useSession")));
    cli_print(stdout, "%s by %s (role %s)", describe_accounts(role), describe_services(role),
              list_join(&details, ", "));
    arena_release(mark);
}

void access_report_print(const struct config *config)
{
    struct access_report report = make_report(config);
    bool anyone_has_role = false;

    FOR_EACH (const struct role *role, &config->roles) {
        const struct list *holders = map_list(report.holders, role->name);

        print_role(role);
        print_rows(&report, holders, write_text_row, "");
        if (holders->count)
            anyone_has_role = true;
        else
            puts("    no one holds this role");
    }
    if (!anyone_has_role)
        puts("No one can log in yet: no binding or ServiceAccount has a role.");
    if (report.denied.count)
        puts("denied, whatever their roles");
    print_rows(&report, &report.denied, write_text_row, "");
    putchar('\n');
}

/* As JSON */

static json_t *object_at(const struct node *node)
{
    json_t *object = json_object();

    json_set_text(object, "file", node->file);
    json_object_set_new(object, "line", json_integer(node->line));
    return object;
}

static json_t *rule_as_json(const struct rule *rule)
{
    static const char *const keys[] = {[RULE_VALUE] = "value", [RULE_GLOB] = "glob", [RULE_CONTAINS] = "contains"};
    json_t *object = json_object(), *tests = json_array();

    FOR_EACH (const struct rule_test *test, &rule->tests)
        json_array_append_new(tests, json_pack("{ss}", keys[test->kind], test->text));
    json_set_text(object, "claim", rule->claim);
    json_object_set_new(object, "anyOf", tests);
    return object;
}

static json_t *subject_as_json(const struct report_subject *subject)
{
    const struct report_entry *entry = subject->entry;
    const struct list rules = claim_rules_of(entry);
    json_t *object = object_at(entry->node), *claims = json_array();

    json_set_text(object, "source", entry->source);
    json_set_text(object, "kind", kinds[subject->kind].key);
    json_set_text(object, "name", subject->name);
    json_set_text(object, "until", entry->until);
    FOR_EACH (const struct rule *rule, &rules)
        json_array_append_new(claims, rule_as_json(rule));
    json_object_set_new(object, "claims", claims);
    if (entry->rbac)
        json_object_set_new(
            object, "rbac",
            json_pack("{ss ss*}", "cluster", entry->rbac->cluster, "namespace", entry->rbac->namespace));
    if (entry->deny && entry->deny->names_tokens)
        json_object_set_new(object, "tokens", json_from_list(&entry->deny->tokens));
    if (entry->deny)
        json_set_text(object, "issuedBefore", entry->deny->issued_before);
    return object;
}

/* Without its holders. */
static json_t *role_as_json(const struct role *role)
{
    json_t *object = object_at(role->node);

    json_set_text(object, "name", role->name);
    json_object_set_new(object, "services", json_from_list(&role->services));
    json_object_set_new(object, "accounts", json_from_list(&role->accounts));
    json_object_set_new(object, "ownAccount", json_boolean(role->own_account));
    json_object_set_new(object, "unixGroups", json_from_list(&role->unix_groups));
    if (role->max_session)
        json_object_set_new(object, "maxSession", json_integer(role->max_session));
    if (role->use_session)
        json_object_set_new(object, "useSession", json_integer(role->use_session));
    return object;
}

static json_t *own_accounts_as_json(const struct config *config)
{
    json_t *array = json_array();

    FOR_EACH (const struct source *source, &config->sources) {
        const struct own_account *own = source->own_account;

        if (!own)
            continue;

        json_t *match = own->match.count == 1 ? json_string(own->match.at[0]) : json_from_list(&own->match);
        json_array_append_new(array, json_pack("{ss so ss sb}", "source", source->name, "match", match, "memberOf",
                                               own->member_of, "create", own->create));
    }
    return array;
}

/* The functions below print in pieces what json_dumps() would print whole. `depth` counts the levels around a piece. */

static void write_new_line(FILE *stream, int depth)
{
    fprintf(stream, "\n%*s", depth * INDENT, "");
}

/* JSON escapes a line break in a string, so each line break here is part of the layout. */
static void write_value(FILE *stream, const json_t *value, int depth)
{
    const char *text = json_dumps(value, JSON_INDENT(INDENT) | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);

    for (const char *end = strchr(text, '\n'); end; end = strchr(text, '\n')) {
        fwrite(text, 1, (size_t)(end - text), stream);
        write_new_line(stream, depth);
        text = end + 1;
    }
    fputs(text, stream);
}

/* The key must need no escape. */
static void print_key(const char *key, int depth)
{
    write_new_line(stdout, depth);
    printf("\"%s\": ", key);
}

/* With commas between them, and without the braces. */
static void print_members(json_t *object, int depth)
{
    const char *separator = "";

    for (void *member = json_object_iter(object); member; member = json_object_iter_next(object, member)) {
        fputs(separator, stdout);
        print_key(json_object_iter_key(member), depth);
        write_value(stdout, json_object_iter_value(member), depth);
        separator = ",";
    }
}

static void print_array_end(const struct list *items, int depth)
{
    if (items->count)
        write_new_line(stdout, depth);
    putchar(']');
}

static void write_json_row(FILE *stream, const struct report_subject *subject)
{
    const int depth = subject->entry->deny ? 2 : 4; /* .denied[] or .roles[].holders[] */

    write_new_line(stream, depth);
    write_value(stream, subject_as_json(subject), depth);
}

/* One more member, after some others. */
static void print_subjects_member(struct access_report *report, const char *key, const struct list *entries, int depth)
{
    putchar(',');
    print_key(key, depth);
    putchar('[');
    print_rows(report, entries, write_json_row, ",");
    print_array_end(entries, depth);
}

static void print_json_role(struct access_report *report, const struct role *role)
{
    const struct list *holders = map_list(report->holders, role->name);
    const struct block *mark = arena_mark();

    write_new_line(stdout, 2);
    putchar('{');
    print_members(role_as_json(role), 3);
    print_subjects_member(report, "holders", holders, 3);
    write_new_line(stdout, 2);
    putchar('}');
    arena_release(mark);
}

void access_report_print_json(const struct config *config, json_t *before, json_t *after)
{
    struct access_report report = make_report(config);
    const char *separator = "";

    putchar('{');
    print_members(before, 1);
    putchar(',');
    print_key("roles", 1);
    putchar('[');
    FOR_EACH (const struct role *role, &config->roles) {
        fputs(separator, stdout);
        print_json_role(&report, role);
        separator = ",";
    }
    print_array_end(&config->roles, 1);
    putchar(',');
    print_key("ownAccounts", 1);
    write_value(stdout, own_accounts_as_json(config), 1);
    print_subjects_member(&report, "denied", &report.denied, 1);
    putchar(',');
    print_members(after, 1);
    puts("\n}");
}
