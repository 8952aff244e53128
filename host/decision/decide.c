/*
 * The one way from a token to a decision. Start at decide(), near the end: it authenticates the token, authorizes the
 * identity (authorize.c), and last records a single-use token. Each step either passes, or sets the error and refuses.
 */
#include "host/decision/decide.h"

#include "common/util/digest.h"
#include "common/util/text.h"
#include "host/accounts/account_status.h"
#include "host/cluster/cluster.h"
#include "host/decision/authorize.h"
#include "host/decision/bound_check.h"
#include "host/decision/reader.h"
#include "host/issuer/issuer.h"
#include "host/policy/policy.h"
#include "host/replay/replay.h"

/* One token on its way to being verified: TOKEN, or the SIGN_IN of a bound token. */
struct candidate {
    struct jws jws;     /* from jws_split(): cut into parts, but not parsed */
    const char *id;     /* for deny rules and the audit line */
    struct hint hint;   /* from the token reader, so it is not trusted */
    struct token token; /* empty until it has verified */
};

/* What all steps share. */
struct context {
    struct error *error;
    struct trace *trace;
    struct deadline deadline;
    const struct config *config;
    const struct login_request *request;
    struct decision *decision;
    struct deadline lease_deadline; /* see plan_for_lease() */
    struct sent_token sent;
    struct candidate main; /* TOKEN */
};

/* Has the token reader parse the token, and works out the token's id. */
static bool take_hint(struct context *c, struct trace *trace, struct candidate *candidate)
{
    struct subprocess reader;

    if (!reader_start(c->error, c->config, candidate->jws.text, trace->enabled, c->deadline, &reader))
        return false;
    /* OpenSSL takes longer to start than the reader takes to finish, so OpenSSL starts meanwhile. */
    struct error failure;
    const char *digest = sha256_hex(&failure, candidate->jws.signed_part);

    bool routed = reader_finish(c->error, c->config, &reader, trace, &candidate->hint);
    if (!digest) {
        *c->error = failure;
        return false;
    }
    candidate->id = xformat("%.*s", TOKEN_ID_DIGITS, digest);
    return routed;
}

/* Only for a token that has verified. A reader that lied must gain nothing, so all that it checked is checked again. */
static bool parse_verified(struct context *c, struct candidate *candidate)
{
    const struct jws *jws = &candidate->token.jws;
    const struct hint *hint = &candidate->hint;
    const struct source *source;

    if (!route_token(c->error, &(struct trace){0}, c->config, candidate->jws.text, &candidate->token, &source))
        return false;

    bool same_key = (!jws->key_id && !hint->key_id) || text_is(jws->key_id, hint->key_id);
    if (source != hint->source || !text_is(jws->algorithm, hint->algorithm) || !same_key)
        return FAIL(c->error, REASON_UNAVAILABLE,
                    "the token reader named another source, algorithm or key than the token does");
    return true;
}

static bool verify_by_keys(struct context *c, struct trace *trace, struct candidate *candidate)
{
    struct jws jws = candidate->jws;

    jws.algorithm = candidate->hint.algorithm;
    jws.key_id = candidate->hint.key_id;
    if (!keys_verify(c->error, trace, &c->deadline, c->config, candidate->hint.source, &jws, &c->decision->outage))
        return false;
    return parse_verified(c, candidate);
}

/* From here on the decision has the token's own values, and not the reader's. */
static void take_claims(struct context *c)
{
    c->decision->payload = c->main.token.jws.payload.data;
    c->decision->summary = token_summarize(&c->main.token, clock_wall_ms() / 1000);
}

/* Turns the error of SIGN_IN into a `binding` refusal, unless it is `unavailable` or `config`. */
static bool refuse_sign_in(struct context *c)
{
    if (c->error->reason == REASON_UNAVAILABLE || c->error->reason == REASON_CONFIG)
        return false;
    return bound_refuse_sign_in(c->error, error_message(c->error));
}

/* SIGN_IN goes the same way as TOKEN: through a token reader of its own, and to the keys of TOKEN's source alone. */
static bool verify_sign_in(struct context *c, struct candidate *sign_in)
{
    const struct source *source = c->decision->source;
    struct trace untraced = {0};

    if (!jws_split(c->error, c->sent.sign_in, &sign_in->jws))
        return refuse_sign_in(c);
    if (!take_hint(c, &untraced, sign_in))
        return refuse_sign_in(c);
    if (sign_in->hint.source != source)
        return bound_refuse_sign_in(c->error, "a token of another source");
    if (!verify_by_keys(c, &untraced, sign_in))
        return refuse_sign_in(c);
    return bound_check_sign_in(c->error, source, &c->main.token, &sign_in->token);
}

/* Runs for every token, because a bare token must be refused if its client requires binding. */
static bool check_binding(struct context *c, struct sign_in *out)
{
    const struct source *source = c->decision->source;
    const struct token *with_nonce = &c->main.token;
    struct candidate sign_in = {0};
    struct proof proof = {0};

    c->trace->current = "bound";
    if (!bound_check_form(c->error, source, &c->sent, &c->main.token))
        return false;
    if (!c->sent.is_bound)
        return true;
    if (*c->sent.sign_in) {
        c->trace->current = "sign-in";
        if (!verify_sign_in(c, &sign_in))
            return false;
        TRACE(c->trace, "sign-in", "the sign-in's token %s has verified, and is the same person's", sign_in.id);
        with_nonce = &sign_in.token;
    }

    c->trace->current = "bound";
    bool is_proved = bound_check_proof(c->error, source, &c->sent, with_nonce, &c->request->addresses, &proof);
    c->decision->audience = proof.audience;
    if (!is_proved)
        return false;
    TRACE(c->trace, "bound", "to %s, by the key of the sign-in at %s", proof.audience, date_format(proof.sign_in_time));
    *out = (struct sign_in){.time = proof.sign_in_time, .token_id = sign_in.id};
    return true;
}

/* Without this check, a host that got a token by its own browser sign-in could use that token on other hosts. */
static bool check_browser_client(struct context *c)
{
    if (c->request->from_browser || route_client(c->decision->source, &c->main.token) != CLIENT_BROWSER)
        return true;
    error_set(c->error, REASON_AUDIENCE,
              "the token is for deviceFlow.clientId, which counts only from this host's own browser sign-in");
    return ADVISE(c->error, "press Enter at the prompt, or use pam-k8s-oidc login");
}

static bool authenticate_by_keys(struct context *c)
{
    struct decision *decision = c->decision;
    const struct token *token = &c->main.token;
    struct sign_in sign_in = {0};

    c->trace->current = "signature";
    if (!verify_by_keys(c, c->trace, &c->main))
        return false;
    take_claims(c);
    decision->verified = true;
    TRACE(c->trace, "signature", "%s, by a key of the source", token->jws.algorithm);

    if (!identity_check_token(c->error, c->trace, decision->source, token, clock_wall_ms() / 1000))
        return false;
    if (!check_browser_client(c))
        return false;
    if (!check_binding(c, &sign_in))
        return false;

    c->trace->current = "identity";
    if (!identity_of_claims(c->error, decision->source, token->claims, &decision->identity))
        return false;
    decision->identity.sign_in = sign_in;
    return true;
}

static bool authenticate_by_review(struct context *c)
{
    struct decision *decision = c->decision;
    const struct source *source = decision->source;
    const char *username = c->main.hint.summary.claims[SUMMARY_SUB];
    struct list groups = {0};
    struct api api;

    c->trace->current = "review";
    if (!api_open(c->error, c->config, source, &api))
        return false;

    const json_t *reply = review_token(c->error, &c->deadline, &api, c->main.jws.text, &source->audiences);
    if (!reply)
        return false;
    if (!review_vouches(c->error, reply, username ? username : "", &source->audiences, &groups))
        return false;
    if (!parse_verified(c, &c->main))
        return false;
    take_claims(c);
    if (!identity_of_token(c->error, &(struct trace){0}, source, &c->main.token, clock_wall_ms() / 1000,
                           &decision->identity))
        return false;
    if (!text_is(decision->identity.username, username))
        return FAIL(c->error, REASON_UNAVAILABLE, "the token reader named another ServiceAccount than the token does");
    decision->identity.groups = groups;
    decision->verified = true;
    TRACE(c->trace, "review", "%s vouches for the token by TokenReview", api.access.server);
    return check_binding(c, &decision->identity.sign_in);
}

/*
 * A login can go on after a request has timed out, with stale keys or with another role. The Lease must still be
 * written then, so the last quarter of the timeout is reserved for it.
 */
static void plan_for_lease(struct context *c)
{
    const struct lease_store *store = c->decision->source->single_use.leases;

    if (!store)
        return;
    api_hold(config_source(c->config, store->cluster));
    c->lease_deadline = c->deadline;
    c->deadline.end_ms -= c->deadline.timeout_ms / 4;
}

/* With only such sources, every valid token needs the helper. A helper that is never used would slow a login down. */
static bool has_only_token_review(const struct config *config)
{
    FOR_EACH (const struct source *source, &config->sources)
        if (!source_uses_review(source))
            return false;
    return config->sources.count > 0;
}

static bool authenticate(struct context *c)
{
    struct decision *decision = c->decision;

    c->trace->current = "token";
    if (!sent_token_split(c->error, c->request->token, &c->sent))
        return false;
    c->main.jws = c->sent.jws;
    if (has_only_token_review(c->config))
        helper_start_early();

    bool routed = take_hint(c, c->trace, &c->main);
    decision->source = c->main.hint.source;
    decision->summary = c->main.hint.summary;
    decision->token_id = c->main.id;
    if (!routed)
        return false;
    plan_for_lease(c);
    if (source_uses_review(decision->source))
        return authenticate_by_review(c);
    return authenticate_by_keys(c);
}

static bool authorize_here(struct context *c)
{
    const struct facts facts = {
        .look_up_account = own_account_look_up, .ask_rbac = rbac_resolve, .deadline = &c->deadline};

    return authorize(c->error, c->trace, c->config, &facts, c->request, c->decision);
}

static bool record_in_cluster(struct context *c, const struct lease_store *store)
{
    struct api api;

    c->trace->current = "singleUse";
    /*
     * This host may have had `singleUse: true` until a moment ago, so its own records are checked too. Any error but a
     * replay is ignored, because a host that uses Leases needs no stateDir.
     */
    if (!replay_check(c->error, c->config->state_directory, &c->main.token) && c->error->reason == REASON_REPLAYED)
        return false;
    if (!api_open(c->error, c->config, config_source(c->config, store->cluster), &api))
        return false;
    if (!lease_record(c->error, &c->lease_deadline, &api, store->namespace, &c->main.token, c->request->dry_run))
        return false;
    TRACE(c->trace, "singleUse", "the token had no Lease in the namespace \"%s\" of the cluster \"%s\"",
          store->namespace, store->cluster);
    return true;
}

/* This comes last, so that a refused login uses nothing up. */
static bool prevent_replay(struct context *c)
{
    const char *directory = c->config->state_directory;

    if (c->decision->source->single_use.leases)
        return record_in_cluster(c, c->decision->source->single_use.leases);
    if (!c->decision->source->single_use.on_host)
        return true;
    c->trace->current = "singleUse";
    if (c->request->dry_run) {
        if (!replay_check(c->error, directory, &c->main.token))
            return false;
    } else if (!replay_record(c->error, directory, &c->main.token)) {
        return false;
    }
    TRACE(c->trace, "singleUse", "the token has not opened a login on this host before");
    return true;
}

static bool run_checks(struct context *c)
{
    if (!authenticate(c))
        return false;
    if (!authorize_here(c))
        return false;
    return prevent_replay(c);
}

/*
 * Whether the refusal really comes from a prompt that cut the token short. A cut token first fails for another reason.
 * A bound token that was cut right after TOKEN verifies, and looks bare.
 */
static bool was_cut(const struct context *c)
{
    const struct login_request *request = c->request;

    if (!request->cut_at)
        return false;
    if (!c->decision->verified)
        return !c->main.hint.looks_whole;
    return c->error->reason == REASON_BINDING && !c->sent.is_bound && strlen(request->token) == request->cut_at;
}

bool decide(struct error *error, struct trace *trace, const struct deadline *deadline, const struct config *config,
            const struct login_request *request, struct decision *decision)
{
    struct context c = {.error = error,
                        .trace = trace,
                        .deadline = *deadline,
                        .config = config,
                        .request = request,
                        .decision = decision};

    *decision = (struct decision){0};

    bool allowed = run_checks(&c);
    api_release();
    helper_end_unused();
    if (allowed)
        return true;
    if (was_cut(&c)) {
        error_set(error, REASON_TRUNCATED, "the token was cut at %zu bytes, the most that this prompt takes",
                  request->cut_at);
        error_advise(error, "send it in parts, with pam-k8s-oidc run or pam-k8s-oidc split");
    }
    trace_add(trace, trace->current, *error);
    return false;
}

bool decide_may_open(const struct config *config, const char *account, const char *service)
{
    struct login login = {.account = account, .service = service};

    if (!own_account_has_owner(config, account))
        login.own_account_error = "it has no owner";
    FOR_EACH (const struct role *role, &config->roles)
        if (role_allows(role, &login))
            return true;
    return false;
}

const char *decision_caveat(const struct decision *decision)
{
    const struct role_set *roles = &decision->roles;
    struct list caveats = {0};

    if (roles->unanswered.count)
        list_add(&caveats, xformat("the login lacks the groups of %s, because RBAC gave no answer: %s",
                                   list_show(&roles->unanswered), roles->unanswered_cause));
    if (decision->outage)
        list_add(&caveats, xformat("stale keys served, because a fetch failed: %s", decision->outage));
    if (decision->login.no_owner_cause)
        list_add(&caveats,
                 xformat("the account has no owner, and none is recorded, because %s", decision->login.no_owner_cause));
    if (caveats.count == 0)
        return NULL;
    return list_join(&caveats, "; ");
}
