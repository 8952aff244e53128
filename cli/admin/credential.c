/* The life of the host's own credential, and what `check` says about it. */
#include "cli/admin/credential.h"

#include <limits.h>
#include <openssl/pem.h>
#include <stdlib.h>

#include "cli/admin/check.h"
#include "common/util/date.h"
#include "common/util/text.h"
#include "host/policy/deny.h"
#include "host/policy/roles.h"

enum {
    SHORT_LIFE_SECONDS = 3600
};

static struct date date_of(const ASN1_TIME *time)
{
    struct tm parts;

    if (!ASN1_TIME_to_tm(time, &parts))
        return (struct date){0};
    return (struct date){true, timegm(&parts)};
}

static struct credential_life certificate_life(const char *pem)
{
    struct credential_life life = {.what = "client certificate"};
    BIO *input = pem ? BIO_new_mem_buf(pem, -1) : NULL;
    X509 *certificate = input ? PEM_read_bio_X509(input, NULL, NULL, (char[]){""}) : NULL; /* never ask a password */

    if (certificate) {
        life.start = date_of(X509_get0_notBefore(certificate));
        life.end = date_of(X509_get0_notAfter(certificate));
    }
    X509_free(certificate);
    BIO_free(input);
    return life;
}

/* The kubelet binds a projected token to its pod, and keeps it in a directory whose name starts with two dots. */
static bool is_projected(const struct token *token, const char *file)
{
    const char *path = file ? realpath(file, xalloc(PATH_MAX)) : NULL;

    return path && strstr(path, "/..") && token_claim(token->claims, "/kubernetes.io/pod");
}

static struct credential_life token_life(const struct access *access)
{
    struct credential_life life = {.what = "token"};
    struct token token;

    if (!access->token || !token_parse(IGNORE_ERROR, access->token, &token))
        return life;
    life.start = token.issued.present ? token.issued : token.not_before;
    life.end = token.expires;
    life.kubelet_renews = !access->cluster || is_projected(&token, access->token_file);
    return life;
}

struct credential_life credential_life(const struct access *access)
{
    const struct credential_life token = token_life(access);
    const struct credential_life certificate = certificate_life(access->connection.certificate);

    if (!certificate.end.present)
        return token;
    return token.end.present && token.end.seconds < certificate.end.seconds ? token : certificate;
}

void check_credential(const struct source *source, const struct access *access, struct list *warnings)
{
    const struct credential_life life = credential_life(access);
    int64_t left = life.end.seconds - clock_wall_ms() / 1000;

    if (!life.end.present)
        return;
    if (left <= 0) {
        list_add(warnings, xformat("%s: the %s of %s expired at %s, so logins that need the cluster fail; replace it",
                                   source->name, life.what, access->origin, date_format(life.end.seconds)));
        return;
    }
    if (life.kubelet_renews || !life.start.present || left * 4 >= life.end.seconds - life.start.seconds)
        return;

    const char *fix = source->renew_token ? "renewal is overdue, so run pam-k8s-oidc refresh and check its timer"
                                          : "replace it, or use a tokenFile with renewToken: true";
    list_add(warnings, xformat("%s: the %s of %s expires at %s, and has less than a quarter of its life left; %s",
                               source->name, life.what, access->origin, date_format(life.end.seconds), fix));
}

/* Whether this source could give a role to a token with these claims. */
static bool could_get_role(const struct config *config, const struct source *source, const json_t *claims,
                           struct identity *identity)
{
    if (!list_has(&source->issuers, json_text(claims, "iss")) || !claims_require(IGNORE_ERROR, source, claims) ||
        !identity_of_claims(IGNORE_ERROR, source, claims, identity))
        return false;
    if (deny_evaluate(IGNORE_ERROR, config, identity, NULL) != RULE_FAILS)
        return false;

    const struct role_set roles =
        roles_collect(config, identity, &(struct login){.account = "", .service = ""}, clock_wall_ms() / 1000);
    return roles.names.count || roles.pending.count;
}

static void warn_if_it_can_log_in(const struct config *config, const struct renewable *own, struct list *warnings)
{
    json_t *claims = json_deep_copy(own->token.claims);

    /* It can make a new token for any audience, so neither `aud` nor issuedBefore stops it. */
    json_object_set_new(claims, "iat", json_integer(clock_wall_ms() / 1000));
    for (size_t i = 0; i < config->sources.count; i++) {
        const struct source *source = config->sources.at[i];
        struct identity identity;

        json_object_set_new(claims, "aud", json_from_list(&source->audiences));
        if (!could_get_role(config, source, claims, &identity))
            continue;

        const char *members = source->is_cluster
                                  ? xformat("groups: [\"system:serviceaccounts:%s\"]", identity.namespace)
                                  : xformat("users: [\"%s\"]", identity.username);
        check_warn(warnings, source->node,
                   "this host's own ServiceAccount \"%s\" can make tokens for any audience, and could get a role from "
                   "\"%s\"; add to deny: {from: %s, %s}",
                   own->identity.username, source->name, source->name, members);
    }
}

bool check_renewal(struct error *error, const struct config *config, const struct source *source,
                   const struct access *access, struct list *warnings)
{
    struct renewable own;

    if (!source->renew_token)
        return true;
    if (!renewable_read(error, source, access, &own))
        return false;
    if (own.lifetime < SHORT_LIFE_SECONDS)
        list_add(warnings, xformat("%s: the token in %s lasts less than an hour, so it could expire before refresh "
                                   "renews it; make one with: kubectl create token NAME --duration 720h",
                                   source->name, access->token_file));
    warn_if_it_can_log_in(config, &own, warnings);
    return true;
}
