/* From claims to a username and groups, by kube-apiserver's rules. */
#include "common/util/text.h"
#include "host/policy/policy.h"

#define RESERVED_PREFIX "system:"

/* `name` is the claim that the username or the groups come from. */
static bool check_email(struct error *error, const struct identity *identity, const char *name)
{
    if (!email_is_unverified(identity->source, identity->claims, name))
        return true;
    error_set(error, REASON_CLAIM, "the token has an e-mail address, but the issuer does not vouch for it");
    email_describe(identity->source, identity->claims, error);
    return false;
}

static bool map_username(struct error *error, struct identity *identity)
{
    const struct source *source = identity->source;
    const json_t *claim = token_claim(identity->claims, source->username_claim);
    const char *name = json_string_value(claim);

    if (!name || !*name || text_has_control(name)) {
        error_set(error, REASON_USERNAME, "the claim \"%s\" cannot be a username", source->username_claim);
        error_compare(error, "a string, not empty and without control characters", json_show(claim));
        return ADVISE(error, "have the provider send this claim, or change usernameClaim");
    }
    if (!check_email(error, identity, source->username_claim))
        return false;
    if (source->lowercase_username)
        name = text_lowercase(name);
    identity->username = xformat("%s%s", source->username_prefix, name);
    if (text_after(identity->username, RESERVED_PREFIX))
        return FAIL(error, REASON_USERNAME,
                    "the username \"%s\" starts with \"" RESERVED_PREFIX
                    "\", and an issuer cannot speak for Kubernetes",
                    identity->username);
    return true;
}

/* Distributed claims are never fetched. But a token is refused if they make no sense, as kube-apiserver does. */
static bool distributed_claims_are_sound(const json_t *claims)
{
    json_t *names = json_object_get(claims, "_claim_names"), *sources = json_object_get(claims, "_claim_sources");
    const json_t *source;
    const char *name;

    json_object_foreach (names, name, source) {
        if (!json_is_string(source) || !json_is_object(json_object_get(sources, json_string_value(source))))
            return false;
    }
    if (!json_is_absent(names) && !json_is_object(names))
        return false;
    return json_is_absent(sources) || json_is_object(sources);
}

static bool map_groups(struct error *error, struct identity *identity)
{
    const struct source *source = identity->source;
    const json_t *claim = token_claim(identity->claims, source->groups_claim);

    /* Taking "left out" for "none" would quietly give this person other roles than were meant. */
    if (!claim && token_claim(json_object_get(identity->claims, "_claim_names"), source->groups_claim)) {
        error_set(error, REASON_GROUPS,
                  "the provider left \"%s\" out of the token (\"_claim_names\"), as Entra ID does above 200 groups",
                  source->groups_claim);
        return ADVISE(error, "have it send only the groups assigned to this application, or use app roles");
    }
    if (!distributed_claims_are_sound(identity->claims))
        return FAIL(error, REASON_GROUPS,
                    "the token's \"_claim_names\" does not fit its \"_claim_sources\", so groups may be missing");
    if (claim && !json_to_list(claim, &identity->groups)) {
        error_set(error, REASON_GROUPS, "the claim \"%s\" cannot be groups", source->groups_claim);
        error_compare(error, "a string or an array of strings", json_show(claim));
        return ADVISE(error, "change groupsClaim, or what the provider sends");
    }
    if (!check_email(error, identity, source->groups_claim))
        return false;
    for (size_t i = 0; i < identity->groups.count; i++) {
        const char *group = xformat("%s%s", source->groups_prefix, (const char *)identity->groups.at[i]);

        if (text_after(group, RESERVED_PREFIX)) {
            error_set(error, REASON_GROUPS,
                      "the group \"%s\" starts with \"" RESERVED_PREFIX "\", and an issuer cannot speak for Kubernetes",
                      group);
            return ADVISE(error, "set groupsPrefix");
        }
        identity->groups.at[i] = group;
    }
    return true;
}

static bool map_person(struct error *error, const struct source *source, const json_t *claims, struct identity *out)
{
    struct identity identity = {.source = source, .claims = claims};

    if (!map_username(error, &identity))
        return false;
    out->username = identity.username; /* for the audit line, in case the groups are refused */
    if (source->groups_claim && !map_groups(error, &identity))
        return false;
    *out = identity;
    return true;
}

static bool map_service_account(struct error *error, const struct source *source, const json_t *claims,
                                struct identity *out)
{
    const json_t *kubernetes = json_object_get(claims, "kubernetes.io");
    const char *namespace = json_text(kubernetes, "namespace");
    const char *name = json_text(json_object_get(kubernetes, "serviceaccount"), "name");

    if (!namespace || !name || !text_only(namespace, KUBE_NAME_BYTES) || !text_only(name, KUBE_NAME_BYTES)) {
        error_set(error, REASON_USERNAME, "the token's \"kubernetes.io\" claim names no ServiceAccount");
        return ADVISE(error, "get one with: kubectl create token NAME --audience AUDIENCE");
    }

    const char *username = xformat("system:serviceaccount:%s:%s", namespace, name);
    if (!text_is(json_text(claims, "sub"), username)) {
        error_set(error, REASON_USERNAME, "the token's \"sub\" is not the ServiceAccount that it names");
        error_compare(error, xformat("\"%s\"", username), json_show(json_object_get(claims, "sub")));
        return false;
    }
    *out = (struct identity){
        .source = source, .claims = claims, .username = username, .namespace = namespace, .name = name};
    list_add(&out->groups, "system:serviceaccounts");
    list_add(&out->groups, xformat("system:serviceaccounts:%s", namespace));
    list_add(&out->groups, "system:authenticated");
    return true;
}

bool identity_of_claims(struct error *error, const struct source *source, const json_t *claims, struct identity *out)
{
    if (source->is_cluster)
        return map_service_account(error, source, claims, out);
    return map_person(error, source, claims, out);
}

bool identity_check_token(struct error *error, struct trace *trace, const struct source *source,
                          const struct token *token, int64_t now)
{
    trace->current = "dates";
    if (!token_check_dates(error, token, now, source->max_lifetime))
        return false;
    TRACE(trace, "dates", "valid until %s", date_format(token->expires.seconds));

    trace->current = "claims";
    if (!route_check_purpose(error, source, token) || !claims_require(error, source, token->claims))
        return false;
    if (source->required_claims.count)
        TRACE(trace, "claims", "every rule in requiredClaims holds");
    return true;
}

bool identity_of_token(struct error *error, struct trace *trace, const struct source *source, const struct token *token,
                       int64_t now, struct identity *out)
{
    if (!identity_check_token(error, trace, source, token, now))
        return false;
    trace->current = "identity";
    return identity_of_claims(error, source, token->claims, out);
}

const char *identity_case_advice(const struct identity *identity, const char *wanted)
{
    const struct source *source = identity->source;

    if (source->is_cluster || !text_after(wanted, source->username_prefix))
        return NULL;
    if (!text_is(text_lowercase(wanted), text_lowercase(identity->username)))
        return NULL;
    if (source->lowercase_username)
        return "this issuer has lowercaseUsername, so write the name in lower case";
    return "if the provider ignores case, set lowercaseUsername: true on the issuer and write names in lower case";
}
