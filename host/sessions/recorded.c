#include "host/sessions/recorded.h"

#include "host/policy/claims.h"
#include "host/policy/route.h"

struct sign_in recorded_sign_in(const struct session *session)
{
    return (struct sign_in){.time = session->sign_in_time, .token_id = session->sign_in_token_id};
}

struct identity recorded_identity(const struct session *session)
{
    return (struct identity){XCOPY((struct source){.name = session->source}), session_claims(IGNORE_ERROR, session),
                             session->username, session->groups, .sign_in = recorded_sign_in(session)};
}

/* A source may be renamed, or get another audience, but not both at once. */
static const struct source *find_source(struct error *error, const struct config *config, const char *name,
                                        const json_t *claims)
{
    const struct source *source = config_source(config, name);
    struct token token = {.issuer = json_text(claims, "iss")};

    if (token.issuer && source && list_has(&source->issuers, token.issuer))
        return source;
    if (token.issuer && json_to_list(json_object_get(claims, "aud"), &token.audiences))
        source = route_source(IGNORE_ERROR, config, &token);
    else
        source = NULL;
    if (!source)
        error_set(error, REASON_UNKNOWN_ISSUER, "the config no longer has the source \"%s\" with this issuer", name);
    return source;
}

bool recorded_identity_today(struct error *error, const struct config *config, const struct session *session,
                             struct identity *out)
{
    const json_t *claims = session_claims(error, session);
    const struct source *source = claims ? find_source(error, config, session->source, claims) : NULL;
    struct identity identity = {0};

    if (!source || !identity_of_claims(error, source, claims, &identity))
        return false;
    if (source_uses_review(source) && session->groups.count)
        identity.groups = session->groups;
    identity.sign_in = recorded_sign_in(session);
    *out = identity;
    return claims_require(error, source, claims);
}
