/*
 * A shared issuer has one URL for all its customers, and each of them can choose a token's audience. A binding
 * on such an issuer needs a pin: a condition that names the customer. doc/shared-issuers.md has the same table.
 */
#include <string.h>

#include "common/util/text.h"
#include "host/config/config.h"
#include "host/config/schema.h"

/* The one part of GitHub's `sub` that is not KEY:VALUE. */
#define PULL_REQUEST "pull_request"

/* A claim that names the customer, and where in its value that name stands. */
struct pin {
    const char *claim;
    const char *before; /* the text in front of the name; NULL for none */
    const char *ends;   /* the bytes that end the name; NULL if it runs to the end */
};

struct shared_issuer {
    const char *url; /* without "https://" */
    const char *example;
    const struct pin *pins; /* ended by {0} */
    bool ignores_case;      /* two customers' names cannot differ only in case */
    bool has_sub_templates; /* a customer chooses the claims that make up `sub`, and their order */
};

/*
 * `job_workflow_ref` is not a pin: strangers can call a reusable workflow.
 * `actor` is not a pin: your comment can start a stranger's job.
 */
static const struct pin github[] = {
    {.claim = "repository", .ends = "/@"},
    {.claim = "workflow_ref", .ends = "/@"},
    {.claim = "repository_id"},
    {.claim = "repository_owner"},
    {.claim = "repository_owner_id"},
    {.claim = "enterprise"},
    {.claim = "enterprise_id"},
    {0},
};

/* `user_login` and the like are not pins, because a job of yours can run in a stranger's project. */
static const struct pin gitlab[] = {
    {.claim = "sub", .before = "project_path:", .ends = "/"},
    {.claim = "sub", .before = "project_id:", .ends = ":"},
    {.claim = "project_path", .ends = "/"},
    {.claim = "namespace_path", .ends = "/"},
    {.claim = "job_project_path", .ends = "/"},
    {.claim = "job_namespace_path", .ends = "/"},
    {.claim = "project_id"},
    {.claim = "namespace_id"},
    {.claim = "job_project_id"},
    {.claim = "job_namespace_id"},
    /* Only a person's token has these. */
    {.claim = "groups_direct", .ends = "/"},
    {.claim = "preferred_username"},
    {.claim = "nickname"},
    {.claim = "sub_legacy"},
    {.claim = "email"},
    {0},
};

static const struct pin google[] = {{.claim = "hd"}, {.claim = "email"}, {0}};

static const struct pin buildkite[] = {
    {.claim = "sub", .before = "organization:", .ends = ":"},
    {.claim = "organization_slug"},
    {.claim = "organization_id"},
    {.claim = "pipeline_id"},
    {.claim = "cluster_id"},
    {.claim = "queue_id"},
    {0},
};

static const struct pin terraform[] = {
    {.claim = "sub", .before = "organization:", .ends = ":"},
    {.claim = "terraform_full_workspace", .before = "organization:", .ends = ":"},
    {.claim = "terraform_organization_name"},
    {.claim = "terraform_organization_id"},
    {.claim = "terraform_project_id"},
    {.claim = "terraform_workspace_id"},
    {0},
};

static const struct pin circleci[] = {
    {.claim = "sub", .before = "org/", .ends = "/"},
    {.claim = "oidc.circleci.com/org-id"},
    {.claim = "oidc.circleci.com/project-id"},
    {.claim = "oidc.circleci.com/pipeline-definition-id"},
    {0},
};

static const struct pin codefresh[] = {
    {.claim = "sub", .before = "account:", .ends = ":"},
    {.claim = "account_id"},
    {.claim = "account_name"},
    {.claim = "pipeline_id"},
    {0},
};

static const struct pin deno[] = {
    {.claim = "sub", .before = "deployment:", .ends = "/"},
    {.claim = "org_id"},
    {.claim = "org_slug"},
    {.claim = "app_id"},
    {.claim = "context_id"},
    {0},
};

static const struct pin pulumi[] = {
    {.claim = "sub", .before = "pulumi:org:", .ends = ":"},
    {.claim = "https://pulumi.com/org"},
    {.claim = "https://pulumi.com/org_id"},
    {.claim = "https://pulumi.com/current_env_id"},
    {.claim = "https://pulumi.com/root_env_id"},
    {0},
};

static const struct pin scalr[] = {
    {.claim = "sub", .before = "account:", .ends = ":"},
    {.claim = "scalr_account_name"},
    {.claim = "scalr_account_id"},
    {.claim = "scalr_environment_id"},
    {.claim = "scalr_workspace_id"},
    {0},
};

static const struct pin vercel[] = {
    {.claim = "sub", .before = "owner:", .ends = ":"},
    {.claim = "owner"},
    {.claim = "owner_id"},
    {.claim = "project_id"},
    {0},
};

static const struct shared_issuer shared_issuers[] = {
    {"token.actions.githubusercontent.com", "repository: OWNER/NAME", github, .ignores_case = true,
     .has_sub_templates = true},
    {"gitlab.com", "project_path: GROUP/NAME", gitlab, .ignores_case = true},
    {"accounts.google.com", "hd: example.com", google, .ignores_case = true},
    {"agent.buildkite.com", "organization_slug: ORGANIZATION", .pins = buildkite},
    {"app.terraform.io", "terraform_organization_name: ORGANIZATION", .pins = terraform},
    {"app.eu.terraform.io", "terraform_organization_name: ORGANIZATION", .pins = terraform},
    {"oidc.circleci.com", "oidc.circleci.com/org-id: ID", .pins = circleci},
    {"oidc.codefresh.io", "account_id: ID", .pins = codefresh},
    {"oidc.deno.com", "org_id: ID", .pins = deno},
    {"api.pulumi.com/oidc/v2", "\"https://pulumi.com/org_id\": ID", .pins = pulumi},
    {"scalr.io", "scalr_account_id: ID", .pins = scalr},
    {"oidc.vercel.com", "owner_id: ID", .pins = vercel},
};

static const struct shared_issuer *find_shared_issuer(const char *issuer)
{
    const char *url = text_url_join(text_lowercase(issuer), "");
    const char *without_scheme = text_after(url, "https://");

    for (size_t i = 0; i < COUNT(shared_issuers); i++)
        if (text_is(without_scheme ? without_scheme : url, shared_issuers[i].url))
            return &shared_issuers[i];
    return NULL;
}

const char *shared_issuer_example(const char *url)
{
    const struct shared_issuer *issuer = find_shared_issuer(url);

    return issuer ? issuer->example : NULL;
}

bool source_may_be_ci(const struct source *source)
{
    static const void *of_people[] = {"preferred_username", "nickname", "sub_legacy", "email"};
    const struct shared_issuer *issuer = find_shared_issuer(source->issuer_url);

    if (!issuer)
        return text_after(source->issuer_url, "https://token.actions.") != NULL; /* GitHub, for one enterprise */
    if (issuer->pins == gitlab)
        return !list_has(&(struct list){.at = of_people, .count = COUNT(of_people)}, source->username_claim);
    return issuer->pins != google;
}

/* Whether `written` is this top-level claim, by name or as a JSON Pointer. No claim in the table has a "~". */
static bool is_claim(const char *written, const char *claim)
{
    if (*written != '/')
        return text_is(written, claim);
    for (written++; written && *claim; claim++) {
        if (*claim == '/')
            written = text_after(written, "~1");
        else
            written = text_after(written, (const char[]){*claim, '\0'});
    }
    return text_is(written, "");
}

/* Whether the text has the customer's whole name, at the place where this claim keeps it. */
static bool names_customer(const struct shared_issuer *issuer, const char *claim, const char *text, bool is_glob)
{
    for (const struct pin *pin = issuer->pins; pin->claim; pin++) {
        const char *name = text_after(text, pin->before ? pin->before : "");

        if (!name || !is_claim(claim, pin->claim))
            continue;

        size_t size = strcspn(name, pin->ends ? pin->ends : "");
        if (size > 0 && !(is_glob && memchr(name, '*', size)))
            return true;
    }
    return false;
}

/* GitHub's `sub` is KEY:VALUE:KEY:VALUE... It writes a ":" in a value as %3A, so no value can pose as a key. */
static bool template_names_customer(const struct shared_issuer *issuer, const char *sub, bool is_glob)
{
    const char *key = NULL;

    while (*sub) {
        size_t size = strcspn(sub, ":");
        const char *part = text_slice(sub, size);

        if (text_is(key, "repo"))
            key = "repository";
        if (key && names_customer(issuer, key, part, is_glob))
            return true;
        if (key || text_is(part, PULL_REQUEST))
            key = NULL;
        else
            key = part;
        sub += size;
        if (*sub == ':')
            sub++;
    }
    return false;
}

static bool text_pins(const struct shared_issuer *issuer, const char *claim, const char *text, bool is_glob)
{
    if (!is_claim(claim, "sub"))
        return names_customer(issuer, claim, text, is_glob);
    /* A `sub` without parts is one ID, such as a person's. */
    if (!strchr(text, ':') && !(is_glob && strchr(text, '*')))
        return !text_is(text, PULL_REQUEST);
    if (issuer->has_sub_templates)
        return template_names_customer(issuer, text, is_glob);
    return names_customer(issuer, claim, text, is_glob);
}

/* One test is enough for a rule to hold, so each must pin. */
static bool rule_pins(const struct shared_issuer *issuer, const struct rule *rule)
{
    FOR_EACH (const struct rule_test *test, &rule->tests)
        if (!text_pins(issuer, rule->claim, test->text, test->kind == RULE_GLOB))
            return false;
    return true;
}

static bool some_rule_pins(const struct shared_issuer *issuer, const struct list *rules)
{
    FOR_EACH (const struct rule *rule, rules)
        if (rule_pins(issuer, rule))
            return true;
    return false;
}

/* For `users` or `groups`. A name without the prefix matches no one, so it does no harm. */
static bool names_pin(const struct shared_issuer *issuer, const char *claim, const char *prefix,
                      const struct list *names)
{
    if (!claim)
        return names->count == 0;
    FOR_EACH (const char *name, names) {
        const char *value = text_after(name, prefix ? prefix : "");

        if (value && !text_pins(issuer, claim, value, false))
            return false;
    }
    return true;
}

static bool members_pin(const struct shared_issuer *issuer, const struct source *source, const struct binding *binding)
{
    if (!binding->names_members)
        return false;
    /* A stranger who is called "Example" would get the username of "example". */
    if (binding->users.count > 0 && source->lowercase_username && !issuer->ignores_case)
        return false;
    return names_pin(issuer, source->username_claim, source->username_prefix, &binding->users) &&
           names_pin(issuer, source->groups_claim, source->groups_prefix, &binding->groups);
}

bool shared_issuer_check(struct error *error, const struct source *source, const struct binding *binding)
{
    FOR_EACH (const char *url, &source->issuers) {
        const struct shared_issuer *issuer = find_shared_issuer(url);

        if (!issuer || members_pin(issuer, source, binding))
            continue;
        if (some_rule_pins(issuer, &binding->claims) || some_rule_pins(issuer, &source->required_claims))
            continue;

        const char *hint = binding->names_members ? " (a stranger could be among these users or groups)" : "";
        return TREE_FAIL(
            error, binding->node,
            "anyone can get a token from https://%s. Neither this binding nor the issuer \"%s\" has a pin, which is a "
            "rule that names your organization%s; add a rule such as {%s} under claims or requiredClaims",
            issuer->url, source->name, hint, issuer->example);
    }
    return true;
}
