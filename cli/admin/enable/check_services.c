/* Whether this host's services take the config's tokens, and what `enable` would mend. */
#include <unistd.h>

#include "cli/admin/check.h"
#include "cli/admin/enable/enable.h"

struct service_report {
    const char *name;
    bool takes_tokens, records_sessions;
    const char *limit;                     /* why one of the two is false; or NULL */
    struct list mends, refusals, warnings; /* of text */
};

static struct list find_services(const struct config *config)
{
    struct map *seen = map_new();
    struct list names = {0};

    FOR_EACH (const struct role *role, &config->roles) {
        FOR_EACH (const char *service, &role->services) {
            const char *name = text_is(service, "*") ? "sshd" : service;

            if (!strchr(name, '/') && map_put(seen, name, name))
                list_add(&names, name);
        }
    }
    return names;
}

static void examine(const struct config *config, struct service_report *report)
{
    const struct stack_facts facts = stack_examine(report->name);

    report->takes_tokens = facts.has_module && file_is_same(facts.config, config->node->file);
    report->records_sessions = report->takes_tokens && facts.records_sessions && !facts.records_too_early;
    if (!facts.exists)
        report->limit = "it has no stack in " PAM_D;
    else if (facts.has_module && !report->takes_tokens)
        report->limit = xformat("its stack names %s", facts.config);
    else if (report->takes_tokens && facts.records_sessions && facts.records_too_early)
        report->limit = "the session line belongs right after pam_loginuid";

    if (report->takes_tokens && text_is(report->name, "sshd")) {
        const char *limit = sshd_token_limit();

        if (limit)
            *report = (struct service_report){.name = report->name, .limit = limit};
    }
    if (text_is(report->name, "sudo") && facts.exists && !facts.has_module)
        list_add(&report->mends, "its stack, rule and timestamp, with --sudo GROUP");
}

static struct list remarks_on(const struct list *remarks, const char *service)
{
    struct list texts = {0};

    FOR_EACH (const struct remark *remark, remarks)
        if (text_is(remark->service, service))
            list_add(&texts, remark->text);
    return texts;
}

static const struct service_report *report_on(const struct config *config, const struct plan *plan, const char *name)
{
    struct service_report *report = XCOPY((struct service_report){.name = name});

    if (!text_is(name, WHOLE_HOST))
        examine(config, report);
    FOR_EACH (const struct change *change, &plan->changes)
        if (text_is(change->service, name) && !list_has(&report->mends, change->purpose))
            list_add(&report->mends, change->purpose);
    report->refusals = remarks_on(&plan->refusals, name);
    report->warnings = remarks_on(&plan->warnings, name);
    return report;
}

struct list check_services(const struct config *config)
{
    struct plan plan = {0};

    if (geteuid() == 0) /* Only root can read sshd's settings and sudoers. */
        plan = enable_plan(config, NULL, false);

    const struct list names = find_services(config);
    const struct service_report *host = report_on(config, &plan, WHOLE_HOST);
    struct list reports = {0};

    FOR_EACH (const char *name, &names)
        list_add(&reports, report_on(config, &plan, name));
    if (host->mends.count || host->refusals.count)
        list_add(&reports, host);
    return reports;
}

static const char *describe_service(const struct service_report *report)
{
    const char *tokens = report->takes_tokens ? "tokens" : "no tokens";
    const char *sessions = report->records_sessions ? "sessions" : "no sessions";

    if (report->limit)
        return xformat("takes %s and records %s, since %s.", tokens, sessions, report->limit);
    return xformat("takes %s and records %s.", tokens, sessions);
}

void check_print_services(const struct list *reports)
{
    FOR_EACH (const struct service_report *report, reports) {
        struct list parts = {0};

        if (!text_is(report->name, WHOLE_HOST))
            list_add(&parts, describe_service(report));
        if (report->warnings.count)
            list_add(&parts, xformat("But %s.", list_join(&report->warnings, "; ")));
        if (report->refusals.count)
            list_add(&parts, xformat("enable would stop, because %s.", (const char *)report->refusals.at[0]));
        else if (report->mends.count)
            list_add(&parts, xformat("enable would mend: %s.", list_join(&report->mends, "; ")));
        cli_print(stdout, "%s: %s", report->name, list_join(&parts, " "));
    }
    if (reports->count)
        putchar('\n');
}

json_t *check_services_as_json(const struct list *reports)
{
    json_t *array = json_array();

    FOR_EACH (const struct service_report *report, reports) {
        json_t *object = json_pack("{so so}", "mends", json_from_list(&report->mends), "refusals",
                                   json_from_list(&report->refusals));

        if (!text_is(report->name, WHOLE_HOST)) {
            json_object_set_new(object, "warnings", json_from_list(&report->warnings));
            json_set_text(object, "service", report->name);
            json_object_set_new(object, "takesTokens", json_boolean(report->takes_tokens));
            json_object_set_new(object, "recordsSessions", json_boolean(report->records_sessions));
        }
        json_array_append_new(array, object);
    }
    return array;
}
