/* The host's own credential for a cluster: how long it lasts, renewing it, and what `check` says about both. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/pem.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/admin/check.h"
#include "common/util/text.h"
#include "host/policy/policy.h"

#define FIX_TOKEN "make one with: kubectl create token NAME --duration 720h"

enum {
    SHORT_LIFE_SECONDS = 3600,
    MIN_LIFETIME = 600, /* seconds; the API server refuses to make a shorter token */
};

/* A token that `renewToken` can renew. */
struct renewable {
    const char *text;
    const char *path; /* without symbolic links */
    struct token token;
    struct identity identity;
    int64_t lifetime; /* seconds */
};

static struct date date_of(const ASN1_TIME *time)
{
    struct tm parts;

    if (!ASN1_TIME_to_tm(time, &parts))
        return (struct date){0};
    return (struct date){.present = true, .seconds = timegm(&parts)};
}

static struct credential_life certificate_life(const char *pem)
{
    struct credential_life life = {.what = "client certificate"};

    if (!pem)
        return life;

    BIO *input = BIO_new_mem_buf(pem, -1);
    if (!input)
        return life;

    X509 *certificate = PEM_read_bio_X509(input, NULL, NULL, (char[]){""}); /* never ask for a password */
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
    if (!file)
        return false;

    const char *path = realpath(file, xalloc(PATH_MAX));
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
    if (token.end.present && token.end.seconds < certificate.end.seconds)
        return token;
    return certificate;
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

    const char *fix = "replace it, or use a tokenFile with renewToken: true";
    if (source->renew_token)
        fix = "renewal is overdue, so run pam-k8s-oidc refresh and check its timer";
    list_add(warnings, xformat("%s: the %s of %s expires at %s, and has less than a quarter of its life left; %s",
                               source->name, life.what, access->origin, date_format(life.end.seconds), fix));
}

/* Whether this source could give a role to a token with these claims. */
static bool could_get_role(const struct config *config, const struct source *source, const json_t *claims,
                           struct identity *identity)
{
    if (!list_has(&source->issuers, json_text(claims, "iss")))
        return false;
    if (!claims_require(IGNORE_ERROR, source, claims))
        return false;
    if (!identity_of_claims(IGNORE_ERROR, source, claims, identity))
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

    /* The ServiceAccount can make a new token for any audience, so neither `aud` nor issuedBefore stops it. */
    json_object_set_new(claims, "iat", json_integer(clock_wall_ms() / 1000));
    FOR_EACH (const struct source *source, &config->sources) {
        struct identity identity;

        json_object_set_new(claims, "aud", json_from_list(&source->audiences));
        if (!could_get_role(config, source, claims, &identity))
            continue;

        const char *members = xformat("users: [\"%s\"]", identity.username);
        if (source->is_cluster)
            members = xformat("groups: [\"system:serviceaccounts:%s\"]", identity.namespace);
        check_warn(warnings, source->node,
                   "this host's own ServiceAccount \"%s\" can make tokens for any audience, and could get a role from "
                   "\"%s\"; add to deny: {from: %s, %s}",
                   own->identity.username, source->name, source->name, members);
    }
}

/*
 * `renewToken`: replaces the host's own token by TokenRequest. There is no lock, so nobody can block a renewal by
 * holding one. If two runs renew at once, each has a token that works, and either may end up in the file.
 */

/* The namespace and the name go into a URL. identity_of_claims() allows only KUBE_NAME_BYTES, which still leaves "."
 * and "..". */
static bool parse_renewable(const struct source *cluster, const char *text, struct renewable *out)
{
    out->text = text;
    if (!token_parse(IGNORE_ERROR, text, &out->token) ||
        !identity_of_claims(IGNORE_ERROR, cluster, out->token.claims, &out->identity))
        return false;
    out->lifetime = out->token.expires.seconds - out->token.issued.seconds;
    return out->token.issued.present && out->lifetime > 0 && *out->identity.namespace != '.' &&
           *out->identity.name != '.';
}

static const char *directory_of(const char *path)
{
    return file_beside(path, "");
}

static bool is_read_only(const char *path)
{
    return eaccess(path, W_OK) != 0 && errno == EROFS;
}

/* rename() cannot replace a mount point. Before Linux 5.8, or without statx(), only the renewal itself finds that out.
 */
static bool is_mount_point(const char *path)
{
#ifdef STATX_ATTR_MOUNT_ROOT
    struct statx status;

    return statx(AT_FDCWD, path, 0, 0, &status) == 0 && (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
#else
    (void)path;
    return false;
#endif
}

/* Makes no request. Fails as `config`, and says what keeps the token from being renewed. */
static bool read_renewable(struct error *error, const struct source *cluster, const struct access *access,
                           struct renewable *out)
{
    if (!access->token_file) {
        error_set(error, REASON_CONFIG, "renewToken needs a tokenFile, and %s has none", access->origin);
        return ADVISE(error, "put the token in a file of its own and name that as tokenFile, or remove renewToken");
    }
    /* The API server would go by the certificate, so a bad new token would seem to work. */
    if (access->connection.certificate) {
        error_set(error, REASON_CONFIG, "renewToken needs a token alone, and %s also has a client certificate",
                  access->origin);
        return ADVISE(error, "remove the certificate, or remove renewToken");
    }
    if (!parse_renewable(cluster, access->token, out)) {
        error_set(error, REASON_CONFIG, "renewToken needs a ServiceAccount's token that expires, and %s holds none",
                  access->token_file);
        return ADVISE(error, FIX_TOKEN);
    }
    out->path = realpath(access->token_file, xalloc(PATH_MAX));
    if (!out->path)
        return FAIL(error, REASON_CONFIG, "cannot find %s: %s", access->token_file, strerror(errno));
    if (is_read_only(out->path) || is_read_only(directory_of(out->path))) {
        error_set(error, REASON_CONFIG, "renewToken cannot replace %s, which is on a read-only file system", out->path);
        return ADVISE(error, "move it, or remove renewToken if something else renews it");
    }
    if (is_mount_point(out->path)) {
        error_set(error, REASON_CONFIG, "renewToken cannot replace %s, which is a mount point", out->path);
        return ADVISE(error, "mount its directory instead, or remove renewToken if something else renews it");
    }
    return true;
}

/* Deleting the object that the old token is bound to must revoke the new one too. A pod's token also names its node. */
static json_t *bound_object(const struct token *token)
{
    static const struct {
        const char *claim, *kind;
    } kinds[] = {{"/kubernetes.io/pod", "Pod"}, {"/kubernetes.io/secret", "Secret"}, {"/kubernetes.io/node", "Node"}};

    for (size_t i = 0; i < COUNT(kinds); i++) {
        const json_t *object = token_claim(token->claims, kinds[i].claim);

        if (object)
            return json_pack("{s:s, s:s, s:s*, s:s*}", "apiVersion", "v1", "kind", kinds[i].kind, "name",
                             json_text(object, "name"), "uid", json_text(object, "uid"));
    }
    return NULL;
}

/*
 * In a reply, each piece of our own token is replaced by stars. Tokens from one key have the same header, so the new
 * token may have lost its header in that way.
 */
static const char *restore_header(const char *text, const char *old)
{
    size_t size = strcspn(old, ".");

    if (strspn(text, "*") != size)
        return text;
    return xformat("%.*s%s", (int)size, old, text + size);
}

/* Asks for another token like `own`, with `own` as the credential. */
static const char *request_token(struct error *error, const struct deadline *deadline, struct api *api,
                                 const struct renewable *own, int64_t seconds)
{
    if (seconds < MIN_LIFETIME)
        seconds = MIN_LIFETIME;

    const char *path =
        xformat("/api/v1/namespaces/%s/serviceaccounts/%s/token", own->identity.namespace, own->identity.name);
    const json_t *body =
        json_pack("{s:s, s:s, s:{s:o, s:I, s:o*}}", "apiVersion", "authentication.k8s.io/v1", "kind", "TokenRequest",
                  "spec", "audiences", json_from_list(&own->token.audiences), "expirationSeconds", (json_int_t)seconds,
                  "boundObjectRef", bound_object(&own->token));

    api->access.connection.authorization = xformat("Bearer %s", own->text);

    const json_t *reply = api_post(error, deadline, api, path, json_show(body), NULL);
    const char *text = json_text(json_object_get(reply, "status"), "token");
    if (text)
        return restore_header(text, own->text);
    if (reply)
        error_set(error, REASON_UNAVAILABLE, "the cluster's reply to a TokenRequest holds no token");
    if (api->reply.status == 401)
        error_advise(error, "the cluster refuses the token, so it cannot renew itself; " FIX_TOKEN);
    if (api->reply.status == 403)
        error_advise(error, "let %s create its own tokens, as examples/kubernetes/reviewer-host.yaml does",
                     own->identity.username);
    return NULL;
}

bool renewal_probe(struct error *error, const struct deadline *deadline, const struct source *cluster, struct api *api)
{
    struct renewable own;

    if (!read_renewable(error, cluster, &api->access, &own))
        return false;
    return request_token(error, deadline, api, &own, MIN_LIFETIME) != NULL;
}

/* A new token has worked once the cluster lets it do what only this ServiceAccount's tokens may: renew itself. */
static bool get_working_token(struct error *error, const struct config *config, struct api *api,
                              const struct renewable *old, struct renewable *fresh)
{
    struct deadline deadline = deadline_after(config->timeout * 1000);
    const char *text = request_token(error, &deadline, api, old, old->lifetime);

    if (!text)
        return false;
    if (!parse_renewable(old->identity.source, text, fresh) ||
        !text_is(fresh->identity.username, old->identity.username))
        return FAIL(error, REASON_UNAVAILABLE, "the cluster sent something else than a token of %s",
                    old->identity.username);

    deadline = deadline_after(config->timeout * 1000);
    if (request_token(error, &deadline, api, fresh, MIN_LIFETIME))
        return true;
    error_prefix(error, "the new token does not work");
    error->fix = NULL;
    return false;
}

/* The file has its owner and mode before it has its name, so no login finds it unreadable. Sets errno on failure. */
static bool stage_and_rename(int directory, const char *staged, const char *name, const char *text)
{
    struct stat old;

    if (fstatat(directory, name, &old, 0) != 0)
        return false;
    if (!file_replace(directory, staged, 0600, bytes_of(text), true))
        return false;
    if (fchownat(directory, staged, old.st_uid, old.st_gid, 0) != 0)
        return false;
    if (fchmodat(directory, staged, old.st_mode & 0777, 0) != 0)
        return false;
    return renameat(directory, staged, directory, name) == 0;
}

/* Sets errno on failure. */
static bool replace_in(int directory, const char *name, const char *text)
{
    const char *staged = xformat(".pam-k8s-oidc-new-%s", base64url_random(12)); /* file_replace() clears leftovers */

    if (stage_and_rename(directory, staged, name, text))
        return fsync(directory) == 0;

    int code = errno;
    unlinkat(directory, staged, 0);
    errno = code;
    return false;
}

static bool save(struct error *error, const char *path, const char *token)
{
    int directory = open(directory_of(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool saved = directory >= 0 && replace_in(directory, strrchr(path, '/') + 1, xformat("%s\n", token));

    if (!saved)
        error_set(error, REASON_CONFIG, "cannot replace %s: %s", path, strerror(errno));
    if (directory >= 0)
        close(directory);
    return saved;
}

const char *renewal_run(struct error *error, const struct config *config, const struct source *cluster)
{
    struct renewable old, fresh;
    struct api api;

    if (!api_open(error, config, cluster, &api) || !read_renewable(error, cluster, &api.access, &old))
        return NULL;

    int64_t due = old.token.issued.seconds + old.lifetime / 2;
    if (clock_wall_ms() / 1000 < due)
        return xformat("the token is due for renewal at %s", date_format(due));
    if (!get_working_token(error, config, &api, &old, &fresh))
        return NULL;

    /* An administrator may just have put another ServiceAccount's token there. */
    const char *current = file_read_text(error, file_open_safe, old.path);
    if (!current)
        return NULL;
    if (!text_is(current, old.text))
        return "another process has just replaced the token";
    if (!save(error, old.path, fresh.text))
        return NULL;

    const char *remark = fresh.lifetime < old.lifetime ? "; the cluster has shortened its life" : "";
    return xformat("the token is renewed until %s%s", date_format(fresh.token.expires.seconds), remark);
}

bool check_renewal(struct error *error, const struct config *config, const struct source *source,
                   const struct access *access, struct list *warnings)
{
    struct renewable own;

    if (!source->renew_token)
        return true;
    if (!read_renewable(error, source, access, &own))
        return false;
    if (own.lifetime < SHORT_LIFE_SECONDS)
        list_add(warnings, xformat("%s: the token in %s lasts less than an hour, so it could expire before refresh "
                                   "renews it; " FIX_TOKEN,
                                   source->name, access->token_file));
    warn_if_it_can_log_in(config, &own, warnings);
    return true;
}
