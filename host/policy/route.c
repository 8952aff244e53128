/* Finds the source of a token, and makes the other checks that need no key and no server. */
#include "common/util/near_miss.h"
#include "common/util/text.h"
#include "host/policy/policy.h"

enum {
    MAX_COMPARED = 8 /* of the values in a token, when looking for a near miss */
};

/* Shows `expected` against `actual`, and advises on a near miss if there is one. */
static void compare(struct error *error, const struct list *expected, const struct list *actual, const char *advice)
{
    const char *difference = NULL;

    for (size_t i = 0; !difference && i < actual->count && i < MAX_COMPARED; i++)
        difference = near_miss(expected, actual->at[i]);
    error_compare(error, list_show(expected), list_show(actual));
    if (difference)
        error_advise(error, "%s: %s", difference, advice);
    else
        error_advise(error, "%s", advice);
}

static void explain_no_source(struct error *error, const struct config *config, const struct token *token)
{
    struct list issuers = {0}, audiences = {0};

    FOR_EACH (const struct source *source, &config->sources) {
        list_extend(&issuers, &source->issuers);
        if (list_has(&source->issuers, token->issuer))
            list_extend(&audiences, &source->all_audiences);
    }
    if (audiences.count) {
        error_set(error, REASON_AUDIENCE, "the token's \"aud\" holds no audience of this host");
        compare(error, &audiences, &token->audiences,
                "ask for a token with the expected audience, or correct clientId, boundClientId or audiences");
    } else {
        error_set(error, REASON_UNKNOWN_ISSUER, "no source has the token's \"iss\"");
        compare(error, &issuers, &(struct list){.at = (const void *[]){token->issuer}, .count = 1},
                "issuerUrl, or one of issuerAliases, must equal \"iss\" exactly");
    }
}

const struct source *route_source(struct error *error, const struct config *config, const struct token *token)
{
    const struct source *found = NULL;

    FOR_EACH (const struct source *source, &config->sources) {
        if (!list_has(&source->issuers, token->issuer) || !list_shared(&source->all_audiences, &token->audiences))
            continue;
        if (found) {
            error_set(error, REASON_AUDIENCE, "the token's \"aud\" fits two sources, \"%s\" and \"%s\"", found->name,
                      source->name);
            error_advise(error, "ask for a token with the audience of only one");
            return NULL;
        }
        found = source;
    }
    if (!found)
        explain_no_source(error, config, token);
    return found;
}

bool route_token(struct error *error, struct trace *trace, const struct config *config, const char *text,
                 struct token *token, const struct source **source)
{
    trace->current = "token";
    if (!token_parse(error, text, token))
        return false;
    TRACE(trace, "token", "a JWS from \"%s\" for %s", token->issuer, list_show(&token->audiences));

    trace->current = "source";
    *source = route_source(error, config, token);
    if (!*source)
        return false;
    TRACE(trace, "source", "the %s \"%s\"", (*source)->is_cluster ? "cluster" : "issuer", (*source)->name);

    trace->current = "algorithm";
    if (list_has(&(*source)->algorithms, token->jws.algorithm))
        return true;
    error_set(error, REASON_ALGORITHM, "the token's \"alg\" is not in signingAlgorithms");
    compare(error, &(*source)->algorithms, &(struct list){.at = (const void *[]){token->jws.algorithm}, .count = 1},
            "have the issuer sign with an expected one; HMAC and \"none\" are never accepted");
    return false;
}

enum client_kind route_client(const struct source *source, const struct token *token)
{
    const char *browser = source->device_flow ? source->device_flow->client_id : NULL;

    if (source->bound_client_id && list_has(&token->audiences, source->bound_client_id))
        return CLIENT_BOUND;
    if (browser && list_has(&token->audiences, browser) && !list_has(&source->audiences, browser))
        return CLIENT_BROWSER;
    return CLIENT_BEARER;
}

/*
 * For the bound client and the browser's client, `azp` must be that client itself. authorizedParties does not count:
 * another application could choose the nonce, and so the key.
 */
static bool check_own_party(struct error *error, const char *client_id, const json_t *party)
{
    if (text_is(json_string_value(party), client_id))
        return true;
    error_set(error, REASON_AUDIENCE, "the token's \"azp\" says that it was issued to another application");
    error_compare(error, xformat("\"%s\"", client_id), json_show(party));
    return ADVISE(error, "sign in with the expected client");
}

bool route_check_purpose(struct error *error, const struct source *source, const struct token *token)
{
    const json_t *party = token_claim(token->claims, "azp");
    const struct list *parties = &source->authorized_parties;
    enum client_kind client = route_client(source, token);

    if (json_object_get(token->claims, "events")) {
        error_set(error, REASON_CLAIM, "the token has an \"events\" claim, so it is a logout token or another notice");
        return ADVISE(error, "send an id_token");
    }
    if (source->is_cluster || !party)
        return true;
    if (client == CLIENT_BOUND)
        return check_own_party(error, source->bound_client_id, party);
    if (client == CLIENT_BROWSER)
        return check_own_party(error, source->device_flow->client_id, party);
    if (json_is_string(party) && (list_has(parties, "*") || list_has(parties, json_string_value(party))))
        return true;
    error_set(error, REASON_AUDIENCE, "the token's \"azp\" says that it was issued to another application");
    error_compare(error, list_show(parties), json_show(party));
    return ADVISE(error, "if that application may log its users in here, add it to authorizedParties");
}
