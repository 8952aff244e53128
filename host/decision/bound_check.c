/* The rules for a bound token, which doc/security.md lists. */
#include "host/decision/bound_check.h"

#include <inttypes.h>

#include "common/util/text.h"
#include "host/config/config.h"
#include "host/issuer/issuer.h"
#include "host/policy/policy.h"

static bool sign_in_again(struct error *error, const char *detail)
{
    error_set(error, REASON_BINDING, "%s", detail);
    return ADVISE(error, SIGN_IN_AGAIN);
}

bool bound_check_form(struct error *error, const struct source *source, const struct sent_token *sent,
                      const struct token *token)
{
    bool is_for_bound_client = route_client(source, token) == CLIENT_BOUND;
    bool has_nonce = key_nonce_find(token->claims) != NULL;

    if (is_for_bound_client && !sent->is_bound) {
        error_set(error, REASON_BINDING,
                  "this host takes only bound tokens from the client \"%s\", and this one is bare",
                  source->bound_client_id);
        return ADVISE(error,
                      "your profile in client.yaml needs boundClientId in place of clientId. Then " SIGN_IN_AGAIN);
    }
    if (!is_for_bound_client && sent->is_bound) {
        error_set(error, REASON_BINDING, "the token is bound, but this host does not have its client as boundClientId");
        return ADVISE(error, "ask the host's administrator for the bound client's id. If there is none, repeat your "
                             "pam-k8s-oidc login command with --bearer");
    }
    if (!sent->is_bound && has_nonce) {
        error_set(error, REASON_BINDING, "the token is from a bound sign-in, but it came bare");
        return ADVISE(error, "send it with pam-k8s-oidc, to a host that has its client as boundClientId");
    }
    if (!sent->is_bound)
        return true;
    if (has_nonce && *sent->sign_in)
        return sign_in_again(error, "the token has a key in its nonce, and came with a sign-in's token too");
    if (!has_nonce && !*sent->sign_in)
        return sign_in_again(error, "the token has no key in its nonce, and came without the sign-in's token");
    return true;
}

bool bound_refuse_sign_in(struct error *error, const char *cause)
{
    sign_in_again(error,
                  "this host does not accept the token from your sign-in, as when the provider has changed its keys");
    error_compare(error, "the first id_token of this sign-in", cause);
    return false;
}

bool bound_check_sign_in(struct error *error, const struct source *source, const struct token *token,
                         const struct token *sign_in)
{
    const json_t *sid = token_claim(token->claims, "sid"), *first_sid = token_claim(sign_in->claims, "sid");

    if (route_client(source, sign_in) != CLIENT_BOUND)
        return bound_refuse_sign_in(error, "one whose \"aud\" lacks boundClientId");
    if (!route_check_purpose(error, source, sign_in))
        return bound_refuse_sign_in(error, error_message(error));
    if (!claims_require(error, source, sign_in->claims))
        return bound_refuse_sign_in(error, error_message(error));
    if (!text_is(token->issuer, sign_in->issuer))
        return bound_refuse_sign_in(error, "one with another \"iss\"");
    if (!text_is(json_filled_text(token->claims, "sub"), json_text(sign_in->claims, "sub")))
        return bound_refuse_sign_in(error, "one with another \"sub\", or with none");
    if (sid && first_sid && !json_equal(sid, first_sid))
        return bound_refuse_sign_in(error, "one with another \"sid\"");
    return true;
}

static bool check_signature(struct error *error, const struct sent_token *sent, struct key_nonce nonce)
{
    const struct algorithm *algorithm = algorithm_find("ES256");
    struct bytes signature;
    struct key key;

    if (!jwk_import_point(algorithm, nonce.key, &key))
        return sign_in_again(error, "the key in the token's nonce is not a P-256 key");
    if (!base64url_decode(bytes_of(sent->signature), &signature) ||
        !jwk_verifies(&key, algorithm, sent->signed_part, signature))
        return sign_in_again(error, "the key of the token's sign-in did not make the bound token's signature");
    return true;
}

static bool check_audience(struct error *error, const struct source *source, const struct sent_token *sent,
                           const struct list *addresses, struct proof *out)
{
    const struct list ours = bound_audiences(source, addresses);
    struct bytes audience;

    if (!base64url_decode(bytes_of(sent->audience), &audience) || strlen(audience.data) != audience.size) {
        error_set(error, REASON_BINDING, "the bound token's audience is not text in base64url");
        return ADVISE(error, "make the token with: pam-k8s-oidc token --audience URL");
    }
    out->audience = audience.data;
    if (list_has(&ours, audience.data))
        return true;

    const char *names = "known only by its addresses, and this connection is not to one";
    if (ours.count)
        names = list_join(&ours, " or ");
    error_set(error, REASON_BINDING, "the token is bound to %.100s, but this host is %.150s", audience.data, names);
    return ADVISE(error, "connect by the host's own name, or ask its administrator to add a name to boundTo");
}

static bool check_time(struct error *error, const struct source *source, const struct token *with_nonce,
                       struct key_nonce nonce, struct proof *out)
{
    int64_t time = key_nonce_sign_in_time(nonce, with_nonce);

    if (!with_nonce->issued.present || time == 0)
        return sign_in_again(error, "the sign-in has no time: its token lacks \"iat\", or a clock was not set");
    if (nonce.time > with_nonce->issued.seconds + MAX_NONCE_AHEAD)
        return sign_in_again(error, "your machine's clock was over ten minutes ahead of the provider's at the sign-in");
    if (clock_wall_ms() / 1000 - time > source->max_sign_in_age)
        return sign_in_again(error, xformat("you signed in at %s, and this host's maxSignInAge is %" PRId64 " s",
                                            date_format(time), source->max_sign_in_age));
    out->sign_in_time = time;
    return true;
}

bool bound_check_proof(struct error *error, const struct source *source, const struct sent_token *sent,
                       const struct token *with_nonce, const struct list *addresses, struct proof *out)
{
    struct key_nonce nonce;

    if (!key_nonce_parse(key_nonce_find(with_nonce->claims), &nonce))
        return sign_in_again(error, "the sign-in's nonce is not " NONCE_PREFIX "KEY.TIME");
    if (!check_signature(error, sent, nonce))
        return false;
    if (!check_audience(error, source, sent, addresses, out))
        return false;
    return check_time(error, source, with_nonce, nonce, out);
}
