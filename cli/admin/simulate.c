#include "cli/admin/simulate.h"

#include <unistd.h>

#include "common/nolibs/bounds.h"
#include "common/oidc/bound.h"
#include "common/util/text.h"
#include "host/accounts/own_account.h"
#include "host/config/hostname.h"
#include "host/decision/authorize.h"
#include "host/policy/route.h"

json_t *simulate_read_claims(struct error *error, const char *path)
{
    struct bytes content;
    bool is_input = text_is(path, "-");

    if (is_input ? !file_read_open(error, "standard input", STDIN_FILENO, MAX_FILE_BYTES, &content)
                 : !file_read(error, file_open_any, path, MAX_FILE_BYTES, &content))
        return NULL;

    json_t *claims =
        json_read_object(error, bytes_without_bom(content), REASON_CONFIG, is_input ? "standard input" : path);
    if (!claims)
        error_advise(error,
                     "give a token's payload as one JSON object in UTF-8; for a whole token, leave out --claims");
    return claims;
}

/* So that one file of claims serves every host. */
static json_t *expand(json_t *value, const char *hostname)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_set(value, i, expand(json_array_get(value, i), hostname));
    return json_is_string(value) ? json_string(hostname_expand(json_string_value(value), hostname)) : value;
}

/* Without "exp" the token is a new one, whose dates cannot go stale. */
static bool make_token(struct error *error, struct trace *trace, const struct config *config, json_t *claims,
                       struct token *out)
{
    const int64_t now = clock_wall_ms() / 1000;
    const bool has_dates = !json_is_absent(json_object_get(claims, "exp"));

    if (config->hostname) {
        json_object_set(claims, "aud", expand(json_object_get(claims, "aud"), config->hostname));
        json_object_set(claims, "azp", expand(json_object_get(claims, "azp"), config->hostname));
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

    for (size_t i = 0; i < config->sources.count; i++) {
        const struct source *source = config->sources.at[i];

        for (size_t j = 0; list_has(&source->issuers, token->issuer) && j < source->audiences.count; j++) {
            for (size_t k = 0; k < token->audiences.count; k++) {
                const char *hostname = hostname_infer(source->audiences.at[j], token->audiences.at[k]);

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
    const struct list hosts = config->no_host && !route_source(IGNORE_ERROR, config, token)
                                  ? intended_hosts(config, token)
                                  : (struct list){0};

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
    for (size_t i = 0; i < roles->pending.count; i++) {
        const struct role *role = ((const struct pending_review *)roles->pending.at[i])->role;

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
    const struct facts facts = {config->no_host ? own_account_assume : own_account_look_up, leave_rbac_open};
    const int64_t now = clock_wall_ms() / 1000;
    struct token token;

    trace->current = "token";
    if (!make_token(error, trace, config, claims, &token))
        return false;

    trace->current = "source";
    config = config_for_token(error, trace, config, &token);
    decision->source = config ? route_source(error, config, &token) : NULL;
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

bool simulate(struct error *error, struct trace *trace, const struct config *config, json_t *claims,
              const struct login_request *request, struct decision *decision)
{
    *decision = (struct decision){0};
    if (take_steps(error, trace, config, claims, request, decision))
        return true;
    trace_add(trace, trace->current, *error);
    return false;
}
