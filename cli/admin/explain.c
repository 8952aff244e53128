/* `explain`: the decision on a token, step by step, or a simulation on claims that nobody signed. */
#include <ifaddrs.h>
#include <netdb.h>
#include <unistd.h>

#include "cli/admin/admin.h"
#include "common/nolibs/authtok.h"
#include "common/nolibs/bounds.h"
#include "common/oidc/bound.h"
#include "common/util/text.h"
#include "host/accounts/account_status.h"
#include "host/config/config.h"
#include "host/decision/authorize.h"
#include "host/decision/decide.h"
#include "host/policy/policy.h"

/* All that is printed. */
struct explanation {
    struct error error; /* its reason is REASON_OK if the login is allowed */
    struct trace trace;
    struct decision decision;
    const char *warning;
};

/* `explain --claims`. The simulation is in this file so that the verifier cannot link it. */

/* Reads claims in JSON. "-" is standard input. */
static json_t *read_claims(struct error *error, const char *path)
{
    struct bytes content;
    const char *name = path;
    bool was_read;

    if (text_is(path, "-")) {
        name = "standard input";
        was_read = file_read_open(error, name, STDIN_FILENO, MAX_FILE_BYTES, &content);
    } else {
        was_read = file_read(error, file_open_any, path, MAX_FILE_BYTES, &content);
    }
    if (!was_read)
        return NULL;

    json_t *claims = json_read_object(error, bytes_without_bom(content), REASON_CONFIG, name);
    if (!claims)
        error_advise(error,
                     "give a token's payload as one JSON object in UTF-8; for a whole token, leave out --claims");
    return claims;
}

/* Replaces ${hostname}, so that one file of claims serves every host. */
static json_t *expand_hostname(json_t *value, const char *hostname)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_set(value, i, expand_hostname(json_array_get(value, i), hostname));
    if (json_is_string(value))
        return json_string(hostname_expand(json_string_value(value), hostname));
    return value;
}

/* Without "exp" the token is a new one, whose dates cannot go stale. */
static bool make_token(struct error *error, struct trace *trace, const struct config *config, json_t *claims,
                       struct token *out)
{
    const int64_t now = clock_wall_ms() / 1000;
    const bool has_dates = !json_is_absent(json_object_get(claims, "exp"));

    if (config->hostname) {
        json_object_set(claims, "aud", expand_hostname(json_object_get(claims, "aud"), config->hostname));
        json_object_set(claims, "azp", expand_hostname(json_object_get(claims, "azp"), config->hostname));
    }
    if (!has_dates && !json_object_get(claims, "iat"))
        json_object_set(claims, "iat", json_integer(now));
    if (!has_dates) {
        TRACE(trace, "token", "the claims have no \"exp\", so they stand for a new token");
        json_object_set(claims, "exp", json_integer(now + 1));
    }
    if (!token_from_claims(error, claims, out))
        return false;
    out->issued.present &= has_dates;
    out->not_before.present &= has_dates;
    return true;
}

/* The hosts that the token may be meant for, by the audiences with ${hostname} that it fits. */
static struct list intended_hosts(const struct config *config, const struct token *token)
{
    struct list names = {0};

    FOR_EACH (const struct source *source, &config->sources) {
        if (!list_has(&source->issuers, token->issuer))
            continue;
        FOR_EACH (const char *pattern, &source->audiences) {
            FOR_EACH (const char *audience, &token->audiences) {
                const char *hostname = hostname_infer(pattern, audience);

                if (hostname && !list_has(&names, hostname))
                    list_add(&names, hostname);
            }
        }
    }
    return names;
}

/* Without a host, claims that name one are judged as that host would judge them. */
static const struct config *config_for_token(struct error *error, struct trace *trace, const struct config *config,
                                             const struct token *token)
{
    if (!config->no_host || route_source(IGNORE_ERROR, config, token))
        return config;

    const struct list hosts = intended_hosts(config, token);
    if (hosts.count == 0)
        return config;
    if (hosts.count > 1) {
        error_set(error, REASON_CONFIG, "the claims fit more than one host: %s", list_show(&hosts));
        error_advise(error, "write " HOSTNAME_VARIABLE " in \"aud\", in place of the host's name");
        return NULL;
    }
    TRACE(trace, "source", "the claims are for the host \"%s\"", (const char *)hosts.at[0]);
    return config_for_hostname(error, config->node, hosts.at[0]);
}

static bool leave_rbac_open(struct error *error, struct trace *trace, const struct deadline *deadline,
                            const struct config *config, const struct identity *identity, const struct login *login,
                            struct role_set *roles)
{
    struct map *listed = map_new();

    (void)deadline, (void)config, (void)identity;
    FOR_EACH (const struct pending_review *review, &roles->pending) {
        const struct role *role = review->role;

        if (roles_would_matter(roles, role, login) && map_put(listed, role->name, role))
            list_add(&roles->unanswered, role->name);
    }
    if (roles->unanswered.count == 0)
        return true;
    error_set(error, REASON_UNAVAILABLE, "RBAC decides who holds %s, and a simulation asks no cluster",
              list_show(&roles->unanswered));
    error_advise(error, "ask with kubectl auth can-i, or run explain on a host with a real token");
    if (roles->allows_login)
        trace_add(trace, "rbac", *error);
    return false;
}

static bool take_steps(struct error *error, struct trace *trace, const struct config *config, json_t *claims,
                       const struct login_request *request, struct decision *decision)
{
    struct facts facts = {.look_up_account = own_account_look_up, .ask_rbac = leave_rbac_open};
    const int64_t now = clock_wall_ms() / 1000;
    struct token token;

    if (config->no_host)
        facts.look_up_account = own_account_assume;
    trace->current = "token";
    if (!make_token(error, trace, config, claims, &token))
        return false;

    trace->current = "source";
    config = config_for_token(error, trace, config, &token);
    if (!config)
        return false;
    decision->source = route_source(error, config, &token);
    if (!decision->source)
        return false;
    TRACE(trace, "source", "the %s \"%s\"", decision->source->is_cluster ? "cluster" : "issuer",
          decision->source->name);

    decision->verified = true;
    if (!identity_of_token(error, trace, decision->source, &token, now, &decision->identity)) {
        if (error->reason == REASON_EXPIRED)
            error_advise(error, "remove \"exp\" from the claims to simulate a new token");
        return false;
    }

    struct key_nonce nonce;
    if (key_nonce_parse(key_nonce_find(claims), &nonce))
        decision->identity.sign_in.time = key_nonce_sign_in_time(nonce, &token);
    return authorize(error, trace, config, &facts, request, decision);
}

/* As decide(), but with no signature, no request and no record. It may add to `claims`. */
static bool simulate(struct error *error, struct trace *trace, const struct config *config, json_t *claims,
                     const struct login_request *request, struct decision *decision)
{
    *decision = (struct decision){0};
    if (take_steps(error, trace, config, claims, request, decision))
        return true;
    trace_add(trace, trace->current, *error);
    return false;
}

/* The command */

static struct login_request request = {.dry_run = true};
static const char *claims_path;
static bool as_json, no_host;

static const char *advice_for_password(const char *input)
{
    if (text_after(input, "Bearer "))
        return "leave out the word \"Bearer\"";
    if (*input == '"' || *input == '{')
        return "give the token alone, without quotes or JSON around it";
    if (text_after(input, "ZXlK"))
        return "decode it first, with base64 -d";
    return "give an id_token or a ServiceAccount token on standard input";
}

/* `explain` has no ssh connection, so the token may be meant for any of this host's addresses. */
static struct list own_addresses(void)
{
    struct list addresses = {0};
    struct ifaddrs *interfaces = NULL;
    char text[NI_MAXHOST];

    if (getifaddrs(&interfaces) != 0)
        return addresses;
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
        const struct sockaddr *address = interface->ifa_addr;

        if (!address || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
            continue;

        socklen_t size = sizeof(struct sockaddr_in6);
        if (address->sa_family == AF_INET)
            size = sizeof(struct sockaddr_in);
        if (getnameinfo(address, size, text, sizeof(text), NULL, 0, NI_NUMERICHOST) == 0)
            list_add(&addresses, xformat("%s", text));
    }
    freeifaddrs(interfaces);
    return addresses;
}

/* A whole token, or parts as `split` prints them. */
static bool read_token(struct error *error)
{
    const char *input = cli_read_token(error);

    if (!input)
        return false;
    if (!authtok_is_token(input)) {
        error_set(error, REASON_NOT_A_TOKEN,
                  "this is not a token, so the module would pass it to the next PAM module as a password");
        error_compare(error, "64 bytes or more, starting with \"eyJ\" or \"K/N:\"",
                      xformat("%zu other bytes", strlen(input)));
        return ADVISE(error, "%s", advice_for_password(input));
    }

    const char *separators = text_after(input, "eyJ") ? "" : "\n"; /* a whole token stays whole */
    const struct list lines = text_split(input, separators);
    struct authtok *authtok = xalloc(sizeof(*authtok));
    do {
        const char *line = NULL;

        if (authtok->parts < lines.count)
            line = lines.at[authtok->parts];

        enum reason reason = authtok_add(authtok, line);
        if (reason != REASON_OK)
            return FAIL(error, reason, "%s", authtok->problem);
    } while (authtok->parts < authtok->total);
    request.token = authtok->token;
    request.cut_at = authtok->cut_at;
    request.addresses = own_addresses();
    return true;
}

static void evaluate(struct explanation *out)
{
    json_t *claims = NULL;

    if (claims_path) {
        claims = read_claims(&out->error, claims_path);
        if (!claims) {
            trace_add(&out->trace, "claims", out->error);
            return;
        }
    } else if (!read_token(&out->error)) {
        trace_add(&out->trace, "answer", out->error);
        return;
    }

    const struct config *config = cli_config_for(&out->error, no_host);
    if (!config) {
        trace_add(&out->trace, "config", out->error);
        return;
    }

    const struct deadline deadline = deadline_after(config->timeout * 1000);
    bool allowed;
    if (claims)
        allowed = simulate(&out->error, &out->trace, config, claims, &request, &out->decision);
    else
        allowed = decide(&out->error, &out->trace, &deadline, config, &request, &out->decision);
    if (allowed)
        error_set(&out->error, REASON_OK, "%s may use %s as %s", out->decision.identity.username, request.service,
                  request.account);
}

static void print_text(const struct explanation *explanation)
{
    const struct list *steps = &explanation->trace.steps;
    bool allowed = explanation->error.reason == REASON_OK;

    if (claims_path)
        puts("This is a simulation: it checks no signature and makes no request.");
    if (no_host)
        puts("It takes every account and group in the config to exist.");
    for (size_t i = 0; i < steps->count; i++) {
        const struct step *step = steps->at[i];
        const char *verdict = "no";

        if (step->outcome.reason == REASON_OK)
            verdict = "ok";
        else if (i + 1 == steps->count && !allowed)
            verdict = "FAIL";
        cli_print_step(verdict, step->name, &step->outcome);
    }
    if (explanation->decision.outage && explanation->decision.verified)
        cli_print(stdout, "Stale keys served, because a fetch failed: %s", explanation->decision.outage);
    if (explanation->warning)
        cli_print(stdout, "warning: %s", explanation->warning);
    putchar('\n');

    const char *result = allowed ? "Allowed" : "Refused";
    if (claims_path)
        result = xformat("%s in this simulation", result);
    cli_print(stdout, "%s (%s): %s", result, reason_name(explanation->error.reason), explanation->error.detail);
}

static json_t *step_as_json(const struct step *step)
{
    json_t *object = json_object();

    json_set_text(object, "step", step->name);
    json_object_set_new(object, "ok", json_boolean(step->outcome.reason == REASON_OK));
    json_set_text(object, "detail", step->outcome.detail);
    json_set_text(object, "expected", step->outcome.expected);
    json_set_text(object, "actual", step->outcome.actual);
    json_set_text(object, "fix", step->outcome.fix);
    return object;
}

static void print_json(const struct explanation *explanation)
{
    const struct decision *decision = &explanation->decision;
    bool allowed = explanation->error.reason == REASON_OK;
    json_t *report = json_object(), *steps = json_array();

    json_object_set_new(report, "allowed", json_boolean(allowed));
    if (claims_path)
        json_object_set_new(report, "simulation", json_true());
    json_set_text(report, "reason", reason_name(explanation->error.reason));
    json_set_text(report, "detail", error_message(&explanation->error));
    if (decision->source)
        json_set_text(report, "source", decision->source->name);
    if (decision->verified)
        json_set_text(report, "username", decision->identity.username);
    json_set_text(report, "token", decision->token_id);
    json_set_text(report, "signIn", decision->identity.sign_in.token_id);
    json_set_text(report, "audience", decision->audience);
    if (decision->verified && decision->identity.source) {
        json_object_set_new(report, "groups", json_from_list(&decision->identity.groups));
        json_object_set_new(report, "roles", json_from_list(&decision->roles.names));
    }
    if (allowed)
        json_object_set_new(report, "unixGroups", json_from_list(&decision->roles.unix_groups));
    json_set_text(report, "warning", explanation->warning);
    FOR_EACH (const struct step *step, &explanation->trace.steps)
        json_array_append_new(steps, step_as_json(step));
    json_object_set_new(report, "steps", steps);
    puts(json_dumps(report, JSON_INDENT(2) | JSON_ENSURE_ASCII));
}

static int explain(char **arguments)
{
    struct explanation explanation = {.trace.enabled = true};

    (void)arguments;
    if (!request.account || !request.service)
        return cli_bad_usage(&explain_command, "it needs --user and --service");
    if (no_host && !claims_path)
        return cli_bad_usage(&explain_command, "--no-host needs --claims, since a real token needs the host's keys");
    evaluate(&explanation);
    if (!no_host && explanation.decision.login.owner_change != OWNER_CREATE && !explanation.decision.account_error)
        explanation.warning = cli_missing_account(request.service, request.account);
    if (as_json)
        print_json(&explanation);
    else
        print_text(&explanation);
    if (explanation.error.reason == REASON_UNAVAILABLE || explanation.error.reason == REASON_CONFIG)
        return EXIT_CANNOT_TELL;
    return explanation.error.reason == REASON_OK ? EXIT_YES : EXIT_NO;
}

static const struct cli_option options[] = {
    {"user", "ACCOUNT", "the account to log in as", .value = &request.account},
    {"service", "SERVICE", "the PAM service, such as sshd or sudo", .value = &request.service},
    {"claims", "FILE", "simulate a token with these claims, in JSON", .value = &claims_path},
    {"no-host", NULL, "with --claims: use nothing of this host", .flag = &no_host},
    {"json", NULL, "print one JSON object", .flag = &as_json},
    {0},
};

const struct command explain_command = {
    .name = "explain",
    .usage = "--user ACCOUNT --service SERVICE [--json] [--config FILE] (< TOKEN | --claims FILE [--no-host])",
    .summary = "Decide a login as the module would, and show each step.",
    .options = options,
    .reads_config = true,
    .uses_helper = true,
    .run = explain,
};
